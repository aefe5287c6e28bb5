# @package _global_
# The ppo-pong speed workload
defaults:
  - override /agent: ppo
  - override /env: ALE/Pong-v5
  - override /preset: null
  - override /model: cnn
  - override /preprocessor: none
  - override /scheduler: constant

env:
  num_envs: 8
agent:
  entropy_weight: 0
  learn_step: 128
  epochs: 4
  batch_size: 256
  learning_rate: 2.5e-4
trainer:
  timesteps: 8192
  eval_interval: 0
  checkpoint_interval: 0
  eval_episodes: 1
  eval_max_episode_steps: 100
