# DQN with all its options: distributions, noisy layers, priorities and 3-step returns
_target_: rltool.agents.Rainbow
