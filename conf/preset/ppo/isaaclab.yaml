# @package _global_
# Any Isaac Lab task, after the settings that its locomotion tasks have for rsl_rl
defaults:
  - override /scheduler: kl_adaptive
  - override /preprocessor: observations

scheduler:
  kl_threshold: 0.01
  min_rate: 1e-5
model:
  hidden: [512, 256, 128]
  activation: elu
agent:
  initial_log_std: 0
  learn_step: 24
  epochs: 5
  minibatches: 4
  learning_rate: 1e-3
  value_clip_range: 0.2
  value_weight: 1.0
  entropy_weight: 0.005
  max_grad_norm: 1.0
trainer:
  timesteps: 1.5e8
