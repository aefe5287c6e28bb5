# @package _global_
# Filters of 4x4 see each row of four whole. The short horizon and the entropy teach it to block.
defaults:
  - override /scheduler: linear
  - override /model: cnn

env:
  num_envs: 64
  latest_share: 0.8
model:
  architecture: [[128, 4, 1]]
  image_units: 128
  image_norm: units
agent:
  learn_step: 16
  batch_size: 256
  epochs: 3
  gamma: 0.9
  gae_lambda: 0.5
  learning_rate: 2e-3
  entropy_weight: 0.12
trainer:
  timesteps: 1.4e6
  eval_episodes: 100
