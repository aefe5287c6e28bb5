# @package _global_
# A falling rate and an entropy bonus keep the solved policy from drifting
defaults:
  - override /scheduler: linear
  - override /preprocessor: none

agent:
  learning_rate: 1e-3
  gae_lambda: 1.0
  normalize_advantages: false
  gamma: 0.98
  entropy_weight: 0.01
trainer:
  timesteps: 300000
