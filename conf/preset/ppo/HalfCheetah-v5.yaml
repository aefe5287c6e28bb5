# @package _global_
# After RL Baselines3 Zoo's settings, with smaller networks and a higher rate
defaults:
  - override /scheduler: linear
  - override /model: mlp

env:
  num_envs: 4
model:
  hidden: [128, 128]
  activation: relu
agent:
  learn_step: 256
  batch_size: 128
  gamma: 0.98
  gae_lambda: 0.92
  initial_log_std: -1
trainer:
  timesteps: 1000000
