# @package _global_
# After RL Baselines3 Zoo's settings
defaults:
  - override /preprocessor: observations

env:
  num_envs: 16
agent:
  learn_step: 5
  learning_rate: 7e-4
trainer:
  timesteps: 1000000
