# DQN that learns quantiles of the return
_target_: rltool.agents.QRDQN
