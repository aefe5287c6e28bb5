# Truncated quantile critics: SAC whose targets drop the highest quantiles
_target_: rltool.agents.TQC
