# @package _global_
# Any Atari game, after RL Baselines3 Zoo's settings, with three times its memory
defaults:
  - override /memory: frames
  - override /noise: epsilon_greedy

memory:
  max_size: 3e5  # 2.1 GB of frames
agent:
  batch_size: 32
  learning_rate: 1e-4
  learning_starts: 100000
  target_interval: 1000
noise:
  final_epsilon: 0.01
trainer:
  timesteps: 1e7
  eval_episodes: 5
