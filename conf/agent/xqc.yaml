# SAC with batch-normalized, categorical critics: for continuous actions, where steps are dear
_target_: rltool.agents.XQC
