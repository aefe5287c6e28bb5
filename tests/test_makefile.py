"""`make venv`, with stand-ins for Python that install nothing."""

import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")

# It fails the check of the version if it is old, and makes a venv by copying itself.
PYTHON = """#!/bin/sh
case "$1 $2" in
-c*) exit {is_old};;
"-m venv") [ "$3" = --clear ] && rm -r .venv
    mkdir -p .venv/bin && touch .venv/pyvenv.cfg && cp "$0" .venv/bin/python;;
esac
"""


@pytest.fixture
def make_venv(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("old", "new"):
        Path(name).write_text(PYTHON.format(is_old=int(name == "old")))
        Path(name).chmod(0o755)
    command = ["make", "-f", Path(__file__).parents[1] / "Makefile", "venv", "VENV=.venv"]
    return lambda name: subprocess.run([*command, f"PYTHON=./{name}"], capture_output=True)


def test_an_old_python_is_refused_before_it_makes_a_venv(make_venv):
    refused = make_venv("old")
    assert refused.returncode and b"make PYTHON=" in refused.stderr
    assert not Path(".venv").exists()


def test_an_old_venv_is_replaced_and_a_recent_one_is_kept(make_venv):
    subprocess.run(["./old", "-m", "venv"], check=True)
    Path(".venv/package").touch()
    assert make_venv("new").returncode == 0
    assert not Path(".venv/package").exists()
    assert make_venv("old").returncode == 0
    assert Path(".venv/bin/python").read_text() == Path("new").read_text()
