# @package _global_
# The defaults, with a falling rate
defaults:
  - override /scheduler: linear

trainer:
  timesteps: 100000
