# @package _global_
# After RL Baselines3 Zoo's settings
defaults:
  - override /scheduler: linear
  - override /preprocessor: none

agent:
  entropy_weight: 0
  learn_step: 32
  batch_size: 256
  epochs: 20
  gamma: 0.98
  gae_lambda: 0.8
  learning_rate: 1e-3
