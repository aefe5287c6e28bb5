# @package _global_
# After RL Baselines3 Zoo's settings for hindsight
defaults:
  - override /model: mlp
  - override /memory: hindsight

model:
  hidden: [64, 64]
agent:
  gamma: 0.95
  learning_rate: 2e-3
  learning_starts: 500
  temperature: 0.1
trainer:
  timesteps: 6500
  metric: is_success
