# @package _global_
# After RL Baselines3 Zoo's settings, with longer rollouts
defaults:
  - override /scheduler: linear

env:
  num_envs: 16
agent:
  learn_step: 64
  batch_size: 128
  epochs: 8
  gae_lambda: 0.98
  learning_rate: 2e-3
  entropy_weight: 0.003
trainer:
  timesteps: 1000000
