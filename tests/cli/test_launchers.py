import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SWEEP = (
    "-m",
    "env=sweep_envs.py:Unlucky",
    "env.num_envs=1",
    "agent.learn_step=16",
    "agent.batch_size=16",
    "agent.epochs=1",
    "trainer.timesteps=96",
    "trainer.eval_interval=0",
    "hydra.sweep.dir=sweep",
)
JOBLIB = "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"


@pytest.fixture(autouse=True)
def envs(users_folder):
    shutil.copy(Path(__file__).with_name("sweep_envs.py"), users_folder)


def curve(run):
    lines = map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines())
    return [{key: line[key] for key in line if "loss" in key or "return" in key} for line in lines]


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")


def gpus_seen():
    return [file.name.removeprefix("gpu-") for file in sorted(Path().glob("gpu-*"))]


def test_joblib_shares_out_the_jobs_the_cores_and_the_gpus(train, summary, two_gpus):
    result = train(*SWEEP, *JOBLIB, "seed=range(4)")
    assert result.status == 0
    assert [summary(run)["status"] for run in Path("sweep").iterdir()] == ["completed"] * 4
    threads = {file.name: int(file.read_text()) for file in Path().glob("process-*")}
    assert f"process-{os.getpid()}" not in threads
    assert 1 <= len(threads) <= 2
    assert max(threads.values()) <= max(1, os.cpu_count() // 2)
    assert len(gpus_seen()) == len(threads) and {*gpus_seen()} <= {"4", "6"}


@pytest.mark.slow
def test_the_workers_of_a_search_get_gpus_too(rltool, two_gpus):
    run = "env=sweep_envs.py:Sociable", "backend=eager", "trainer.timesteps=16", "search=none"
    search = "search.agent.gamma=uniform(0.9,1)", "trials=2", "seeds=1", "final_seeds=1"
    assert rltool("tune", *run, *search, "env.num_envs=1", "workers=2").status == 0
    assert gpus_seen() == ["4,6", "6"]  # the command's own process trains on the first


def test_a_job_of_joblib_can_have_workers_of_its_own(train):
    assert train(*SWEEP, *JOBLIB, "seed=0", "env.vectorization=async").status == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("launcher", "cause"),
    [
        (("hydra/launcher=joblib", "hydra.launcher.n_jobs=1"), "its process died with SIGKILL"),
        (("hydra/launcher=submitit_local",), "its process ended without a result"),
    ],
)
def test_a_job_whose_process_dies_stops_no_other(train, summary, launcher, cause):
    result = train(*SWEEP, *launcher, "env.kwargs.send=SIGKILL,null")
    assert result.status == 1
    assert cause in result.out.partition("1 job failed:")[2]
    assert summary("sweep/send-null")["status"] == "completed"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SIGINT", "SIGHUP"])
def test_a_signal_saves_the_workers_jobs_and_starts_no_more(name, summary):
    endless = "trainer.timesteps=1e9", f"env.kwargs.send={name}", "env.kwargs.to_all=true"
    command = [sys.executable, "-m", "rltool", "train", *SWEEP, *JOBLIB, *endless, "seed=range(3)"]
    done = subprocess.run(
        [*command, "backend=eager"], capture_output=True, text=True, start_new_session=True
    )
    assert (done.returncode, done.stderr) == (130, "")
    assert "interrupted" in [summary(run.parent)["status"] for run in Path().rglob("summary.json")]
    assert not Path("sweep/seed-2").exists()


@pytest.mark.slow
def test_a_preempted_job_saves_requeues_and_ends_as_if_it_had_not_been(train, summary):
    unlucky = *SWEEP, "env.kwargs.send=SIGUSR2", "trainer.checkpoint_interval=0"
    assert train(*unlucky, "hydra/launcher=submitit_local").status == 0
    assert "Requeued job" in next(Path("sweep/.submitit").rglob("*.out")).read_text()
    assert len(list(Path().glob("process-*"))) == 2
    train(*unlucky, "hydra.sweep.dir=whole")
    assert curve("sweep/job") == curve("whole/job")
    assert summary("sweep/job")["timesteps"] == 96


@pytest.mark.slow
def test_a_simulator_that_starts_only_once_gets_a_process_for_each_job(train, monkeypatch):
    monkeypatch.setattr("rltool.trainers.setup.env_config.is_one_a_process", lambda env: True)
    sweep = *SWEEP, "seed=0,1"
    train(*sweep).assert_refused("hydra/launcher=joblib")
    assert train(*sweep, *JOBLIB, "hydra.launcher.n_jobs=1").status == 0
    assert len(list(Path().glob("process-*"))) == 2


def test_slurm_is_refused_where_there_is_none(train, monkeypatch):
    monkeypatch.setenv("PATH", "")
    train(*SWEEP, "hydra/launcher=submitit_slurm").assert_refused("no sbatch")
    assert not Path("sweep").exists()


def test_no_workers_are_refused(train):
    train(*SWEEP, *JOBLIB, "hydra.launcher.n_jobs=0").assert_refused("n_jobs cannot be 0")
