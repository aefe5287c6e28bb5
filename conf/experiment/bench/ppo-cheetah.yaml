# @package _global_
# The ppo-cheetah speed workload
defaults:
  - override /agent: ppo
  - override /env: HalfCheetah-v5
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
  initial_log_std: 0
  entropy_weight: 0
  learn_step: 256
  epochs: 10
  batch_size: 64
  learning_rate: 3e-4
trainer:
  timesteps: 122880
  eval_interval: 0
  checkpoint_interval: 0
  eval_episodes: 1
