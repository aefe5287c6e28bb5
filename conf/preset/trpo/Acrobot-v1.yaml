# @package _global_
# After RL Baselines3 Zoo's settings
env:
  num_envs: 2
agent:
  learn_step: 1024
trainer:
  timesteps: 100000
