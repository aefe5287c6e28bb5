# @package _global_
# The ppo-pendulum speed workload, at the settings that RLtools publishes its time for
defaults:
  - override /agent: ppo
  - override /env: Pendulum-v1
  - override /preset: null
  - override /model: mlp
  - override /preprocessor: none
  - override /scheduler: constant

env:
  num_envs: 4
model:
  hidden: [64, 64]
  activation: relu
agent:
  initial_log_std: 0
  entropy_weight: 0
  learn_step: 1024
  epochs: 2
  batch_size: 256
  learning_rate: 1e-3
trainer:
  timesteps: 299008
  eval_interval: 0
  checkpoint_interval: 0
  eval_episodes: 1
