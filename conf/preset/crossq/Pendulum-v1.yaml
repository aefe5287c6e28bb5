# @package _global_
# SAC's small networks and discount, and otherwise the defaults
defaults:
  - override /model: mlp

model:
  hidden: [64, 64]
agent:
  gamma: 0.98
trainer:
  timesteps: 10000
