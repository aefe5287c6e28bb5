# @package _global_
# Noise that lasts rocks the car up the hill
defaults:
  - override /memory: n_step
  - override /model: mlp

model:
  hidden: [64, 64]
memory:
  n_step: 5
agent:
  gsde_steps: 48
  learning_rate: 3e-4
  learning_starts: 0
  updates_per_timestep: 0.5
trainer:
  timesteps: 50000
