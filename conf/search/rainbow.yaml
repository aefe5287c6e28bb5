# Replay and the target's age. The noisy layers explore by themselves
defaults: [shared/off_policy]
agent.target_interval: [100, 250, 1000, 5000]
