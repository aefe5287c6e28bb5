# @package _global_
# The defaults, on a short budget
trainer:
  timesteps: 10000
