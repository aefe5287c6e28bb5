"""An id loads without naming the package that registers it."""

import os
import subprocess
import sys

import pytest

from rltool.envs import canonical_env_id
from rltool.errors import UsageError
from tests.apart import installed_apart
from tests.extras import needs_no_highway


def test_ids_of_installed_packages_load_in_a_fresh_process():
    folder = installed_apart("minatar", "minatar==1.0.15")
    code = """
import gymnasium
from rltool.envs import canonical_env_id
for typed in ("minigrid-doorkey-5x5", "MinAtar/Breakout-v1"):
    name = canonical_env_id(typed)
    print(name, gymnasium.make(name).action_space)
"""
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    variables = os.environ | {"PYTHONPATH": path}
    result = subprocess.run(
        [sys.executable, "-c", code], env=variables, capture_output=True, text=True, check=True
    )
    assert result.stdout.splitlines()[-2:] == [
        "MiniGrid-DoorKey-5x5-v0 Discrete(7)",
        "MinAtar/Breakout-v1 Discrete(3)",
    ]


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("FetchReach-v4", "pip install gymnasium-robotics"),
        pytest.param("highway-fast-v0", "pip install highway-env", marks=needs_no_highway),
        ("MiniGrid-Emty-5x5-v0", "Did you mean MiniGrid-Empty-5x5-v0"),
        ("PandaReach-v3", "env=PACKAGE:PandaReach-v3"),
    ],
)
def test_the_error_says_what_to_type(name, advice, monkeypatch):
    for module in ("gymnasium_robotics", "highway_env"):
        monkeypatch.setitem(sys.modules, module, None)  # as if it were not installed
    with pytest.raises(UsageError, match=advice):
        canonical_env_id(name)
