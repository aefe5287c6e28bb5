# @package _global_
# Swings up and balances
defaults:
  - override /scheduler: linear
  - override /preprocessor: standard

env:
  num_envs: 4
agent:
  initial_log_std: 0
  learn_step: 512
  batch_size: 128
  epochs: 10
  gamma: 0.99
  gae_lambda: 0.95
  learning_rate: 1e-3
trainer:
  timesteps: 250000
