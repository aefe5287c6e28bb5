"""The kernels' cache, and what a process pays for the native backend."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from rltool.backends.native import library, machine

ROOT = Path(__file__).parents[2]

RUN = """
import json, re, resource, sys
from pathlib import Path
import numpy as np, torch
from rltool.backends import make_backend
from tests.backends.steps import PPOStep

function = PPOStep()
step = make_backend("native", torch.device("cpu")).compile(function)
step(*function.batch(np.random.default_rng(0)))
if sys.platform == "darwin":
    kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
else:  # On Linux that peak would count pytest's, from before the exec.
    kilobytes = int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
print(json.dumps({
    "imported": sorted({"numba", "torch._dynamo"} & set(sys.modules)),
    "megabytes": kilobytes / 2**10,
}))
"""


def start(*arguments, **environment):
    return subprocess.Popen(
        [sys.executable, *arguments],
        cwd=ROOT,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    output, errors = process.communicate()
    assert process.returncode == 0, output + errors
    return output, errors


@pytest.fixture
def load(monkeypatch, tmp_path):
    """`load_library` on an empty cache, with a compiler that takes no time."""
    compiler = type(sys)("build")
    compiler.build = lambda prefix: b"machine code"
    monkeypatch.setitem(sys.modules, "rltool.backends.native.kernels.build", compiler)
    monkeypatch.setattr(library, "Library", bytes)
    monkeypatch.setenv("RLTOOL_CACHE_DIR", str(tmp_path / "cache"))
    return library.load_library


def test_only_the_first_run_says_that_it_compiles(load, caplog):
    assert load() == load() == b"machine code"
    assert caplog.text.count("Compiling") == 1


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda data: data[:-1], lambda data: data + b"x"]
)
def test_a_damaged_cache_is_replaced(load, caplog, damage):
    load()
    (path,) = library.cache_folder().iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert load() == load() == b"machine code"
    assert caplog.text.count("Compiling") == 2


def test_an_unwritable_cache_is_reported_and_not_needed(load, caplog):
    library.cache_folder().touch()
    assert load() == b"machine code"
    assert "RLTOOL_CACHE_DIR" in caplog.text


@pytest.mark.parametrize("name", ["CPU", "FEATURES", "TRIPLE"])
def test_another_cpu_has_another_cache_file(monkeypatch, name):
    own = library.cache_key()
    monkeypatch.setattr(machine, name, "other")
    assert library.cache_key() != own


def test_a_warm_run_imports_neither_numba_nor_dynamo():
    library.load_library()
    output, errors = finish(start("-c", RUN))
    assert json.loads(output)["imported"] == []
    assert errors == ""


@pytest.mark.slow
def test_two_first_runs_at_once(tmp_path):
    runs = [start("-c", RUN, RLTOOL_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    for output, _ in map(finish, runs):
        assert json.loads(output)["imported"] == ["numba"]
        assert json.loads(output)["megabytes"] < 600
    assert len(list(tmp_path.iterdir())) == 1
    assert finish(start("-c", RUN, RLTOOL_CACHE_DIR=str(tmp_path)))[1] == ""


@pytest.mark.slow
@pytest.mark.parametrize(
    "target",
    [
        {"NUMBA_CPU_NAME": "generic"},
        pytest.param(
            {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"},
            marks=pytest.mark.skipif("+avx2" not in machine.FEATURES, reason="needs AVX2"),
        ),
    ],
    ids=["generic", "avx2"],
)
def test_kernels_for_another_cpu_agree_with_eager(tmp_path, target):
    files = [f"tests/backends/test_{name}.py" for name in ("operations", "threads", "training")]
    arguments = "-m", "pytest", "-q", "-p", "no:cacheprovider", *files
    finish(start(*arguments, **target, RLTOOL_CACHE_DIR=str(tmp_path)))
