# @package _global_
# Filters of 4x4 see each row of four whole.
defaults:
  - override /scheduler: linear
  - override /model: cnn

env:
  num_envs: 64
model:
  architecture: [[128, 4, 1]]
  image_units: 128
  image_norm: units
agent:
  learn_step: 16
  batch_size: 256
  epochs: 3
  gamma: 0.95
  gae_lambda: 0.7
  learning_rate: 1.5e-3
  entropy_weight: 0.03
trainer:
  timesteps: 1e6
  eval_episodes: 100
