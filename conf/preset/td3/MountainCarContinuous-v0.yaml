# @package _global_
# Noise that drifts rocks the car up the hill
defaults:
  - override /scheduler: linear
  - override /noise: ou
  - override /memory: n_step
  - override /model: mlp

model:
  hidden: [64, 64]
memory:
  n_step: 3
agent:
  learning_starts: 100
noise:
  sigma: 0.5
  theta: 0.05
trainer:
  timesteps: 60000
