# The learning rate stays as set for half the run, and then falls to 0
_target_: rltool.schedulers.Settling
