# @package _global_
# Found with `rltool tune`. The outcome depends much on the seed
defaults:
  - override /scheduler: linear
  - override /preprocessor: none

agent:
  learning_rate: 2.7e-3
  gamma: 0.995
  gae_lambda: 0.98
  normalize_advantages: false
trainer:
  timesteps: 200000
