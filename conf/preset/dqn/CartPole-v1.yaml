# @package _global_
# Returns over several steps and a falling rate make DQN steady here
defaults:
  - override /scheduler: linear
  - override /memory: n_step

memory:
  n_step: 10
agent:
  double: true
noise:
  final_epsilon: 0.01
trainer:
  timesteps: 50000
