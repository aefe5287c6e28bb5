# @package _global_
# A short memory, and little exploration at the end
defaults:
  - override /scheduler: linear
  - override /preprocessor: none

memory:
  memory_size: 30000
agent:
  double: true
  updates_per_timestep: 0.5
noise:
  final_epsilon: 0.02
trainer:
  timesteps: 100000
