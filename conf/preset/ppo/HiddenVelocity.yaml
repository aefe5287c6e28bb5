# @package _global_
# Recurrent PPO, for examples/hidden_velocity.py
defaults:
  - override /model: lstm
  - override /scheduler: linear

model:
  activation: relu
agent:
  learn_step: 32
  batch_size: 128
  gamma: 0.98
  gae_lambda: 0.9
  learning_rate: 1e-3
trainer:
  timesteps: 100000
