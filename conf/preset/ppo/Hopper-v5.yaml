# @package _global_
# A long horizon, so that a fall is seen coming
defaults:
  - override /scheduler: linear

agent:
  learn_step: 256
  batch_size: 128
  gamma: 0.995
  initial_log_std: -0.5
trainer:
  timesteps: 1000000
