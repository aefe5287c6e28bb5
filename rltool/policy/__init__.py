"""Acting: the same policy collects, is evaluated, is saved and is shipped."""

from rltool.policy.actor import Actor as Actor
from rltool.policy.policy import Policy as Policy
from rltool.policy.shipping.loading import load_policy
from rltool.policy.shipping.team import TrainedTeam
from rltool.policy.shipping.trained import TrainedPolicy

__all__ = ["TrainedPolicy", "TrainedTeam", "load_policy"]
