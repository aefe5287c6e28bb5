import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.apart import installed_apart

EXAMPLES = Path(__file__).parents[2] / "examples"
PACKAGES = ("coopihc==0.0.2", "gym==0.26.2", "gym-notices", "tabulate", "websockets")


@pytest.fixture
def python(tmp_path):
    folder = installed_apart("coopihc", "--ignore-requires-python", *PACKAGES)
    variables = os.environ | {"PYTHONPATH": f"{folder}{os.pathsep}{EXAMPLES}", "MPLBACKEND": "agg"}

    def run(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_the_policy_in_a_real_bundle(python):
    result = python(Path(__file__).with_name("in_coopihc.py"))
    assert result.returncode == 0, result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("library", ["rltool", "stable_baselines3"])
def test_a_trained_user_needs_far_fewer_steps_than_a_random_one(python, library):
    result = python(EXAMPLES / "coopihc_pointing.py", library)
    assert result.returncode == 0, result.stderr
    random, trained = map(float, re.findall(r"user: (\S+)", result.stdout))
    assert trained < random / 2
