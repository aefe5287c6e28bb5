# @package _global_
# A long horizon, so that landing beats hovering
defaults:
  - override /scheduler: linear

agent:
  learn_step: 16
  learning_rate: 3e-3
  gamma: 0.999
  gae_lambda: 0.95
  entropy_weight: 0.01
  normalize_advantages: true
trainer:
  timesteps: 200000
