"""Collectors: the only training code that steps an env."""

from rltool.rollouts.collect import collect_rollouts, collect_rollouts_recurrent
from rltool.rollouts.collector import Collector
from rltool.rollouts.runner import EnvRunner

__all__ = ["Collector", "EnvRunner", "collect_rollouts", "collect_rollouts_recurrent"]
