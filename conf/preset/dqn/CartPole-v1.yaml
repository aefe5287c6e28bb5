# @package _global_
# Returns over many steps and a falling rate make DQN steady here
defaults:
  - override /scheduler: linear
  - override /preprocessor: none
  - override /memory: n_step

memory:
  n_step: 20
agent:
  double: true
  dueling: true
  gamma: 0.995
noise:
  final_epsilon: 0.01
trainer:
  timesteps: 50000
