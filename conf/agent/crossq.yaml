# SAC with batch renormalization in place of target networks: for continuous actions
_target_: rltool.agents.CrossQ
