# @package _global_
# Many long steps, found with `rltool tune`
env:
  num_envs: 2
preprocessor:
  values: null
agent:
  learn_step: 512
  gae_lambda: 0.9
  max_kl: 0.024
trainer:
  timesteps: 100000
