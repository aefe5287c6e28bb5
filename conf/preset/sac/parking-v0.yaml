# @package _global_
defaults:
  - override /model: mlp
  - override /memory: hindsight
  - override /scheduler: linear

env:
  # Parking takes about 20 steps. The env's own limit of 500 leaves few episodes to learn from.
  max_episode_steps: 60
model:
  hidden: [128, 128, 128]
memory:
  # The env charges for a crash outside compute_reward, and has no compute_terminated.
  extra_reward: keep
  terminal_reward: -0.12
agent:
  gamma: 0.95
  learning_rate: 2e-3
  temperature: 0.1
  updates_per_timestep: 1.5
  learn_step: 10
trainer:
  timesteps: 20000
  metric: is_success
