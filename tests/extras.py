"""What the newest Pythons and the oldest dependencies lack."""

from importlib.util import find_spec

import gymnasium
import pytest

HAS_DM_CONTROL = find_spec("dm_control") is not None
needs_dm_control = pytest.mark.skipif(not HAS_DM_CONTROL, reason="needs the dm-control extra")
needs_box2d = pytest.mark.skipif(not find_spec("Box2D"), reason="needs the box2d extra")

HAS_GYMNASIUM_1_3 = "Taxi-v4" in gymnasium.registry
TAXI = "Taxi-v4" if HAS_GYMNASIUM_1_3 else "Taxi-v3"
needs_gymnasium_1_3 = pytest.mark.skipif(not HAS_GYMNASIUM_1_3, reason="needs Gymnasium 1.3")
