# @package _global_
# Less noise at the start, and a falling rate
defaults:
  - override /scheduler: linear

agent:
  learn_step: 256
  batch_size: 128
  initial_log_std: -0.7
trainer:
  timesteps: 1000000
