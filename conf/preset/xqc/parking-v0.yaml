# @package _global_
defaults:
  - override /memory: hindsight

env:
  # Parking takes about 20 steps. The env's own limit of 500 leaves few episodes to learn from.
  max_episode_steps: 60
eval_env:
  max_episode_steps: 500
model:
  hidden: [128, 128, 128]
memory:
  # The env charges for a crash outside compute_reward, and has no compute_terminated.
  extra_reward: keep
  terminal_reward: -0.12
agent:
  gamma: 0.95
  tau: 0.05
  updates_per_timestep: 2
trainer:
  timesteps: 20000
  metric: is_success
