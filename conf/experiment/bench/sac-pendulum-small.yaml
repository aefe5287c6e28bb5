# @package _global_
# The sac-pendulum-small speed workload, at the settings that RLtools publishes its time for
defaults:
  - override /agent: sac
  - override /env: Pendulum-v1
  - override /preset: null
  - override /model: mlp
  - override /preprocessor: none
  - override /scheduler: constant

model:
  hidden: [64, 64]
  activation: relu
memory:
  memory_size: 10000
agent:
  batch_size: 100
  updates_per_timestep: 1
  learning_starts: 100
  learning_rate: 1e-3
trainer:
  timesteps: 10000
  eval_interval: 0
  checkpoint_interval: 0
  eval_episodes: 1
