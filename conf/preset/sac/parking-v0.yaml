# @package _global_
# The env pays for a crash outside compute_reward, and ends at the goal without compute_terminated.
defaults:
  - override /model: mlp
  - override /memory: hindsight

model:
  hidden: [128, 128]
memory:
  extra_reward: keep
  terminal_reward: -0.12
agent:
  gamma: 0.95
  learning_rate: 1e-3
  temperature: 0.1
trainer:
  timesteps: 20000
  metric: is_success
