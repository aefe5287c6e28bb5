# Implicit Q-learning: from a dataset, it imitates the actions that paid
_target_: rltool.agents.IQL
