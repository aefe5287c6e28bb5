"""An env's state as bytes, and back into the same objects of another env that was made alike."""

# ruff: noqa: F401
from rltool.envs.snapshots.layers import NoSnapshot
from rltool.envs.snapshots.taking import Snapshots
