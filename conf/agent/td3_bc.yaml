# TD3 on a dataset, held near the logged actions
_target_: rltool.agents.TD3BC
