# @package _global_
# Small networks, with returns over several steps
defaults:
  - override /scheduler: linear
  - override /memory: n_step
  - override /model: mlp

model:
  hidden: [128, 128]
memory:
  n_step: 3
agent:
  batch_size: 128
  updates_per_timestep: 0.5
  learning_starts: 5000
trainer:
  timesteps: 200000
