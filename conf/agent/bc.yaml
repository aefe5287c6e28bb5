# Behaviour cloning: imitates the actions of a dataset
_target_: rltool.agents.BC
