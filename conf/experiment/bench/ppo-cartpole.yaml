# @package _global_
# The ppo-cartpole speed workload
defaults:
  - override /agent: ppo
  - override /env: CartPole-v1
  - override /preset: null
  - override /model: mlp
  - override /preprocessor: none
  - override /scheduler: constant

env:
  num_envs: 8
model:
  hidden: [64, 64]
  activation: tanh
agent:
  entropy_weight: 0
  learn_step: 128
  epochs: 4
  batch_size: 256
  learning_rate: 1e-3
trainer:
  timesteps: 512000
  eval_interval: 0
  checkpoint_interval: 0
  eval_episodes: 1
