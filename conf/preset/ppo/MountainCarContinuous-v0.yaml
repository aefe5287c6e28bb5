# @package _global_
# Noise that lasts rocks the car up the hill
env:
  num_envs: 1
agent:
  learn_step: 1024
  gsde_steps: 64
trainer:
  timesteps: 20000
