# Replay, and the policy's delay
defaults: [shared/off_policy]
agent.policy_delay_updates: int(1, 4)
