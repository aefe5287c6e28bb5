# @package _global_
# Any MinAtar game, on MinAtar's own network
defaults:
  - override /model: cnn
  - override /scheduler: linear
  - override /preprocessor: none

env:
  num_envs: 32
model:
  architecture: tiny
  image_norm: all
agent:
  learn_step: 32
  epochs: 3
noise:
  final_epsilon: 0.02
trainer:
  timesteps: 1e6
