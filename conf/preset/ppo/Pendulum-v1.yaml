# @package _global_
# A short horizon is enough to swing up
defaults:
  - override /scheduler: linear

env:
  num_envs: 4
agent:
  initial_log_std: 0
  learn_step: 256
  gamma: 0.95
  gae_lambda: 0.9
  learning_rate: 2e-3
trainer:
  timesteps: 100000
