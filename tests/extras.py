"""Marks for the packages that the `all` extra leaves out on the newest Pythons."""

from importlib.util import find_spec

import pytest

HAS_DM_CONTROL = find_spec("dm_control") is not None
needs_dm_control = pytest.mark.skipif(not HAS_DM_CONTROL, reason="needs the dm-control extra")
needs_box2d = pytest.mark.skipif(not find_spec("Box2D"), reason="needs the box2d extra")
