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
  learning_starts: 5000
trainer:
  timesteps: 100000
