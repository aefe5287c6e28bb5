# @package _global_
# After RL Baselines3 Zoo's settings, with returns over several steps
defaults:
  - override /scheduler: linear
  - override /memory: n_step

memory:
  n_step: 3
  memory_size: 20000
agent:
  learning_rate: 4e-3
  gamma: 0.98
  target_interval: 600
  updates_per_timestep: 0.5
noise:
  final_epsilon: 0.03
trainer:
  timesteps: 120000
