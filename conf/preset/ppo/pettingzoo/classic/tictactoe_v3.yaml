# @package _global_
# The opponent's random moves lead into the positions that good players never reach.
defaults:
  - override /scheduler: linear
  - override /model: mlp

env:
  num_envs: 64
model:
  hidden: [128, 128]
  activation: relu
agent:
  observe_as: numbers
  learn_step: 16
  batch_size: 256
  epochs: 4
  learning_rate: 2e-3
  entropy_weight: 0.1
trainer:
  timesteps: 3e5
  eval_episodes: 200
