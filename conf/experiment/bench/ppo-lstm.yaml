# @package _global_
# The ppo-lstm speed workload
defaults:
  - override /agent: ppo
  - override /env: CartPole-v1
  - override /preset: null
  - override /model: lstm
  - override /preprocessor: none
  - override /scheduler: constant

env:
  num_envs: 8
model:
  size: 64
  hidden: [64]
  activation: tanh
agent:
  entropy_weight: 0
  learn_step: 128
  epochs: 4
  batch_size: 256
  sequence_length: 32
  learning_rate: 1e-3
trainer:
  timesteps: 32768
  eval_interval: 0
  checkpoint_interval: 0
  eval_episodes: 1
