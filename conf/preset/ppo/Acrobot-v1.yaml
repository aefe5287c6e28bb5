# @package _global_
# An entropy bonus and a long run find the quickest swing
defaults:
  - override /scheduler: linear

env:
  num_envs: 16
preprocessor:
  values: null
agent:
  learn_step: 256
  batch_size: 64
  epochs: 4
  gamma: 0.98
  gae_lambda: 0.94
  learning_rate: 1e-3
  entropy_weight: 0.01
trainer:
  timesteps: 1000000
