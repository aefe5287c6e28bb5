# Q-learning on rollouts, with no replay; it can be recurrent
_target_: rltool.agents.PQN
