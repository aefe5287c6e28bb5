"""An env's state as bytes, and back into the same objects of another env that was made alike."""

from rltool.envs.snapshots.layers import NoSnapshot
from rltool.envs.snapshots.taking import Snapshots

__all__ = ["NoSnapshot", "Snapshots"]
