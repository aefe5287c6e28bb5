# @package _global_
# Double and dueling, with returns over several steps
defaults:
  - override /scheduler: linear
  - override /preprocessor: none
  - override /memory: n_step

memory:
  n_step: 3
agent:
  double: true
  dueling: true
  updates_per_timestep: 0.5
trainer:
  timesteps: 100000
