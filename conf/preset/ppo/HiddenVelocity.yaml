# @package _global_
# Recurrent PPO, for examples/hidden_velocity.py. With a shorter horizon, some seeds end unsteady
defaults:
  - override /model: lstm
  - override /scheduler: linear

model:
  activation: relu
agent:
  learn_step: 128
  batch_size: 128
  gamma: 0.995
  gae_lambda: 0.95
  entropy_weight: 0.01
  learning_rate: 1e-3
trainer:
  timesteps: 100000
