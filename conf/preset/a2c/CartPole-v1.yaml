# @package _global_
# A falling rate and an entropy bonus keep the solved policy from drifting
defaults:
  - override /scheduler: linear
  - override /preprocessor: none

agent:
  gamma: 0.98
  entropy_weight: 0.01
trainer:
  timesteps: 300000
