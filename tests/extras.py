"""What the newest Pythons and the oldest dependencies lack."""

from importlib.util import find_spec

import gymnasium
import pytest

_HAS = {
    "dm_control/": find_spec("dm_control") is not None,
    "LunarLander": find_spec("Box2D") is not None,
    "Fetch": find_spec("gymnasium_robotics") is not None,
    "MinAtar": find_spec("minatar") is not None,
    "parking-v0": find_spec("highway_env") is not None,
    "Taxi-v4": "Taxi-v4" in gymnasium.registry,
}
needs_dm_control = pytest.mark.skipif(not _HAS["dm_control/"], reason="needs the dm-control extra")
needs_box2d = pytest.mark.skipif(not _HAS["LunarLander"], reason="needs the box2d extra")
needs_gymnasium_1_3 = pytest.mark.skipif(not _HAS["Taxi-v4"], reason="needs Gymnasium 1.3")
# `make results` installs these two.
needs_no_popgym = pytest.mark.skipif(bool(find_spec("popgym")), reason="stands in for popgym")
needs_no_highway = pytest.mark.skipif(_HAS["parking-v0"], reason="needs highway-env to be missing")
TAXI = "Taxi-v4" if _HAS["Taxi-v4"] else "Taxi-v3"


def names_a_missing_env(text):
    return any(name in text for name, is_there in _HAS.items() if not is_there)
