# What a run is composed of. Later entries win, and the command line wins over all.
# Default values live in Python, beside the code: `rltool train --cfg job` shows them.
defaults:
  # null leaves the choice to the agent.
  - model: null
  - critic_model: null
  - memory: null
  - noise: null
  - preprocessor: null
  - scheduler: null
  - trainer: sequential
  - env: CartPole-v1
  - agent: ppo
  # preset/<agent>/<env>.yaml is used where it exists, unless another is chosen.
  - preset: null
  - experiment: null
  - hydra/launcher: null
  - _self_
