# SAC's, and how cautious the targets are
defaults: [sac]
agent.dropped_quantiles: int(0, 5)
