# @package _global_
# Any Atari game, after Hessel et al. 2018, with a memory that fits a laptop
defaults:
  - override /memory: frames
  - override /preprocessor: none

memory:
  max_size: 3e5
  n_step: 3
  priorities: {alpha: 0.5}
noise:
  initial_epsilon: 0.01
agent:
  batch_size: 32
  learning_rate: 6.25e-5
  learning_starts: 20000
  target_interval: 8000
  value_range: [-10, 10]
trainer:
  timesteps: 1e7
  eval_episodes: 5
