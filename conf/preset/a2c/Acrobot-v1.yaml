# @package _global_
# An entropy bonus keeps it trying until it first succeeds
defaults:
  - override /scheduler: linear

env:
  num_envs: 16
agent:
  learn_step: 16
  learning_rate: 2e-3
  gamma: 0.98
  gae_lambda: 0.9
  normalize_advantages: true
  entropy_weight: 0.01
trainer:
  timesteps: 500000
