"""Optimizers and target networks that a backend can capture."""

from rltool.optim.adam import Adam
from rltool.optim.targets import Targets

__all__ = ["Adam", "Targets"]
