"""Optimizers and target networks that a backend can capture."""

# ruff: noqa: F401
from rltool.optim.adam import Adam
from rltool.optim.lookups import LookupAdam, adam_for
from rltool.optim.targets import Targets
from rltool.optim.weights import FlatWeights, trainable
