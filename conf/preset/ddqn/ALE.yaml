# @package _global_
# Any Atari game, with DQN's settings
defaults:
  - /preset/dqn/ALE
