# @package _global_
defaults:
  - override /memory: hindsight

model:
  hidden: [128, 128, 128]
memory:
  n_step: 2
  recency: 1.0
agent:
  gamma: 0.96
  learning_starts: 5000
  tau: 0.05
trainer:
  timesteps: 200000
  metric: is_success
