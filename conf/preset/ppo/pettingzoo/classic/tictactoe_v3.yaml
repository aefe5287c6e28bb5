# @package _global_
# The opponent's random moves lead into the positions that good players never reach.
defaults:
  - override /scheduler: linear
  - override /model: mlp

env:
  num_envs: 64
  opponent_noise: 0.15
  latest_share: 0.8
model:
  hidden: [128, 128]
  activation: relu
agent:
  observe_as: numbers
  learn_step: 16
  batch_size: 256
  epochs: 4
  learning_rate: 2e-3
  entropy_weight: 0.2
  gae_lambda: 0.5
trainer:
  timesteps: 3e5
  eval_episodes: 200
