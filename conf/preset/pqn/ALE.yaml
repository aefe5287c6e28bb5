# @package _global_
# Any Atari game, after CleanRL's settings
defaults:
  - override /scheduler: linear
  - override /preprocessor: none

env:
  num_envs: 8
agent:
  learn_step: 128
  batch_size: 256
  learning_rate: 2.5e-4
noise:
  final_epsilon: 0.01
trainer:
  timesteps: 1e7
  eval_episodes: 5
