# @package _global_
# For a short run: small networks, and returns over several steps
defaults:
  - override /memory: n_step
  - override /model: mlp

model:
  hidden: [128, 128]
memory:
  n_step: 3
agent:
  temperature: 0.2
trainer:
  timesteps: 100000
