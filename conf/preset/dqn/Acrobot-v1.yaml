# @package _global_
# A shorter horizon tells quick swings from slow ones
defaults:
  - override /scheduler: linear
  - override /preprocessor: none

agent:
  double: true
  updates_per_timestep: 0.5
  gamma: 0.98
noise:
  final_epsilon: 0.02
trainer:
  timesteps: 100000
