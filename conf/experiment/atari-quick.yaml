# @package _global_
# Atari on a CPU, in minutes: PPO with a light network on small frames
defaults:
  - override /agent: ppo
  - override /preset: null
  - override /model: cnn
  - override /preprocessor: none
  - override /scheduler: linear

env:
  num_envs: 16
  frame_size: 64
model:
  architecture: light
  image_units: 256
  image_norm: units
  motion_frames: 4
  centred_filters: true
agent:
  learn_step: 64
  epochs: 4
  batch_size: 256
  learning_rate: 1.5e-3
  clip_range: 0.2
  entropy_weight: 0.01
trainer:
  timesteps: 7e5
  eval_episodes: 5
