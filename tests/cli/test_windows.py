"""The commands under Windows' rules, as tests/windows.py imitates them."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from importlib import import_module
from pathlib import Path

import pytest

from rltool.runs import RunDirectory
from rltool.storage import files
from rltool.storage.archives import read_archive
from rltool.storage.checkpoints import Checkpoint
from tests import windows
from tests.cli.conftest import TINY_RUN

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the imitation reads /proc")

ENDLESS = "trainer.timesteps=1e9", "trainer.eval_interval=0", "trainer.log_interval=16"
SWEEP = "-m", "hydra/launcher=joblib", "hydra.launcher.n_jobs=1", "hydra.sweep.dir=sweep"


@pytest.fixture
def strict_files(monkeypatch):
    windows.guard_files_in_use(monkeypatch)
    monkeypatch.setattr(files, "_SECONDS_FOR_A_READER", 0.0)


@pytest.fixture
def children_lose_unix(write, monkeypatch):
    write(
        "site/sitecustomize.py",
        "import filelock, pytest, windows\nwindows.lose_unix(pytest.MonkeyPatch())",
    )
    shutil.copy(windows.__file__, "site")
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()), prepend=os.pathsep)


def wait_for(pattern, count=1, folder=Path()):
    deadline = time.monotonic() + 120
    while len([*folder.glob(pattern)]) < count:
        assert time.monotonic() < deadline, f"{pattern} never came"
        time.sleep(0.02)


@pytest.mark.parametrize(
    "agent",
    [
        "agent=ppo model=gru agent.learn_step=16",
        pytest.param("agent=dqn memory=prioritized", marks=pytest.mark.slow),
        pytest.param("agent=ddpg env=Pendulum-v1", marks=pytest.mark.slow),
    ],
)
def test_a_run_resumes_and_saves_while_its_checkpoint_is_evaluated(train, strict_files, agent):
    run = *agent.split(), "run_dir=run", "resume=auto", "trainer.checkpoint_interval=16"
    assert train(*run).status == 0
    evaluated = Checkpoint.open("run")
    before = evaluated.path.read_bytes()
    assert train(*run, "trainer.timesteps=64").status == 0
    assert evaluated.path.read_bytes() != before
    assert not [*Path("run/checkpoints").glob("step-*16")]


@pytest.mark.slow
def test_an_old_checkpoint_that_is_being_read_is_removed_later(train, strict_files):
    run = "agent=dqn", "run_dir=run", "resume=auto", "trainer.checkpoint_interval=16"
    train(*run)
    (file,) = Path("run").rglob("state.safetensors")
    mapped = read_archive(file, "state", max_bytes=None)  # as `rltool record replay=` does
    assert train(*run, "trainer.timesteps=80").status == 0
    assert file.exists()
    del mapped
    assert train(*run, "trainer.timesteps=96").status == 0
    assert not file.exists()


def test_a_save_waits_for_a_reader_but_not_for_ever(train, strict_files, monkeypatch):
    train("run_dir=run")
    longer = "run_dir=run", "resume=auto", "trainer.timesteps=64"
    with Path("run/checkpoints/last.safetensors").open("rb") as reader:
        assert "last.safetensors is in use" in train(*longer).err
        monkeypatch.setattr(files, "_SECONDS_FOR_A_READER", 10.0)
        monkeypatch.setattr(files.time, "sleep", lambda _: reader.close())
        assert train(*longer).status == 0


def test_a_live_run_is_told_from_a_killed_one(rltool, monkeypatch):
    with RunDirectory("outputs/run", {"seed": 0}):
        monkeypatch.setitem(sys.modules, "fcntl", None)
        assert "running" in rltool("runs").out
    assert "killed" in rltool("runs").out


def test_submitit_is_refused(train, monkeypatch):
    monkeypatch.delattr(signal, "SIGUSR1")
    train("-m", "hydra/launcher=submitit_local").assert_refused("hydra/launcher=joblib")


@pytest.mark.usefixtures("children_lose_unix")
def test_ctrl_c_saves_the_jobs_of_a_sweep(train, summary, monkeypatch, users_folder):
    def interrupt():
        wait_for("sweep/*/metrics.jsonl", folder=users_folder)
        signal.raise_signal(signal.SIGINT)

    for package in ("multiprocessing", "joblib.externals.loky.backend"):
        import_module(f"{package}.resource_tracker").ensure_running()  # in Linux's own way
    windows.lose_unix(monkeypatch)
    threading.Thread(target=interrupt, daemon=True).start()
    assert train(*SWEEP, *ENDLESS, "seed=0,1").status == 130
    assert summary("sweep/seed-0")["status"] == "interrupted"
    assert not Path("sweep/seed-1").exists()


@pytest.mark.slow
@pytest.mark.usefixtures("children_lose_unix")
@pytest.mark.parametrize(
    ("command", "runs", "count"),
    [
        (("train", *SWEEP, "seed=0,1"), "sweep/*", 1),
        (("tune", "workers=2", "seeds=1", "study=study"), "study/trials/*/*", 2),
    ],
)
def test_the_workers_of_a_killed_command_save_and_leave(command, runs, count, summary):
    words = [sys.executable, "-m", "rltool", *command, *TINY_RUN, *ENDLESS]
    with subprocess.Popen(words, stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            wait_for(f"{runs}/metrics.jsonl", count)
            process.kill()
            process.communicate(timeout=60)  # until the last process that shares the pipe ends
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    (saved,) = Path().glob(f"{runs}/summary.json")
    assert summary(saved.parent)["status"] == "interrupted"
