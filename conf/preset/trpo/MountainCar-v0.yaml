# @package _global_
# After RL Baselines3 Zoo's settings, with less damping
env:
  num_envs: 2
agent:
  learn_step: 1024
  max_kl: 0.011
  damping: 0.01
trainer:
  timesteps: 100000
