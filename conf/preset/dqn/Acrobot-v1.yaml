# @package _global_
# A short horizon tells swings of nearly the same length apart, and layer norm steadies the values
defaults:
  - override /scheduler: linear
  - override /preprocessor: observations
  - override /model: mlp

model:
  hidden: [128, 128]
  activation: relu
  norm: layer
memory:
  memory_size: 30000
agent:
  gamma: 0.96
  double: true
  updates_per_timestep: 0.5
noise:
  final_epsilon: 0.02
trainer:
  timesteps: 100000
