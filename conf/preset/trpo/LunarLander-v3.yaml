# @package _global_
# After RL Baselines3 Zoo's settings
env:
  num_envs: 4
agent:
  learn_step: 512
  gamma: 0.995
  gae_lambda: 0.98
trainer:
  timesteps: 200000
