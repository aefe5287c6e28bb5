# The same as DQN's
defaults: [dqn]
