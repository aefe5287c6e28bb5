# @package _global_
# An entropy bonus keeps it looking for a quicker way up
defaults:
  - override /scheduler: linear
  - override /preprocessor: observations

env:
  num_envs: 16
agent:
  learn_step: 16
  learning_rate: 2e-3
  gae_lambda: 0.98
  normalize_advantages: true
  entropy_weight: 0.01
trainer:
  timesteps: 1000000
