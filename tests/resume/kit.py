import json
import multiprocessing
import os
import shutil
import signal
import sys
import threading
import time
from pathlib import Path

import gymnasium
import numpy as np
import torch
from gymnasium.envs.classic_control import CartPoleEnv, PendulumEnv

from rltool.cli import main
from rltool.storage.archives import read_archive
from rltool.storage.checkpoints import Checkpoint
from rltool.storage.states import arrays_in
from rltool.trainers.setup.resuming import merged
from tests.envs.team_fakes import Team

HERE = "tests.resume.kit"
TINY = {
    "backend": "eager",
    "env": {"id": "CartPole-v1", "num_envs": 2},
    "agent": {"learn_step": 10, "epochs": 1},
    "model": {"hidden": [8]},
    "trainer": {
        "timesteps": 120,
        "log_interval": 30,
        "eval_interval": 50,
        "eval_episodes": 1,
        "eval_max_episode_steps": 20,
        "checkpoint_interval": 40,
    },
}


def tiny(run_dir, **changes):
    return merged(TINY, changes) | {"run_dir": str(run_dir)}


def words(run_dir, *more):
    """The command line of `tiny`."""
    trainer = (f"trainer.{key}={value}" for key, value in TINY["trainer"].items())
    own = "preset=none backend=eager env.num_envs=2 agent.learn_step=10 agent.epochs=1"
    return ["train", *own.split(), "model.hidden=[8]", *trainer, f"run_dir={run_dir}", *more]


def steps_in(run_dir):
    return sorted(Path(run_dir).glob("checkpoints/step-*"))


def summary_of(run_dir):
    return json.loads(Path(run_dir, "summary.json").read_text())


def cut_short(run_dir, copy, kept=1):
    """A copy as a kill after that many checkpoints would leave it, with curves past the last."""
    shutil.copytree(run_dir, copy)
    for folder in steps_in(copy)[kept:]:
        shutil.rmtree(folder)
    Path(copy, "summary.json").unlink()
    return copy


def curves_of(run_dir):
    return [
        {name: value for name, value in json.loads(line).items() if not name.startswith("time/")}
        for file in sorted(Path(run_dir).rglob("metrics.jsonl"))
        for line in file.read_text().splitlines()
    ]


def assert_same_run(ours, theirs):
    """To the bit: the last and best checkpoints, the memories and the curves."""
    torch.testing.assert_close(_tensors_of(ours), _tensors_of(theirs), rtol=0, atol=0)
    assert curves_of(ours) == curves_of(theirs)


def _tensors_of(run_dir):
    files = Path(run_dir).rglob("checkpoints/*.safetensors")
    states = {str(file.relative_to(run_dir)): Checkpoint.open(file).state for file in files}
    rest = read_archive(steps_in(run_dir)[-1] / "state.safetensors", "state")["state"]
    return dict(arrays_in(states | {"memories": rest["memories"], "streams": rest["streams"]}))


def start(arguments, log, before=None):
    """`rltool ARGUMENTS` in a process and group of its own, forked so as to import nothing."""

    def run():
        os.setsid()
        with Path(log).open("a", buffering=1) as file:
            sys.stdout = sys.stderr = file
            if before is not None:
                before()
            status = main(arguments)
        os._exit(status)

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    return process


def run_apart(arguments, log, before=None):
    """The exit status and the output, once no process of the group is left."""
    process = start(arguments, log, before)
    process.join()
    try:
        os.killpg(process.pid, signal.SIGKILL)
    except ProcessLookupError:
        return process.exitcode, Path(log).read_text()
    raise AssertionError("A child process was left behind.")


class Eventful(CartPoleEnv):
    """What $EVENT names happens once, at step 35 of the first copy that gets there."""

    steps = 0

    def step(self, action):
        self.steps += 1
        observation, *rest = super().step(action)
        if self.steps == 35 and (event := os.environ.pop("EVENT", None)):
            observation = _happen(event, observation)
        return observation, *rest


def _happen(event, observation):
    if event == "raise":
        raise RuntimeError("the motor stalled")
    if event == "hang":
        time.sleep(600)
    if event == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if event.startswith("SIG"):
        for name in event.split(","):
            os.killpg(0, signal.Signals[name])  # as a terminal or a scheduler does
    return {"nan": observation * np.nan, "shape": observation[:3]}.get(event, observation)


class Locked(CartPoleEnv):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()


class Mimic(PendulumEnv):
    """For AMP. Its rewards and references come from the global streams."""

    amp_observation_space = gymnasium.spaces.Box(-8, 8, (3,))

    def collect_reference_motions(self, count):
        return np.random.normal(size=(count, 3))

    def step(self, action):
        observation, reward, *ends, _ = super().step(action)
        return observation, reward + torch.rand(()).item(), *ends, {"amp_obs": observation}


def team():
    return Team(left=CartPoleEnv(), right=CartPoleEnv(), other=gymnasium.make("FrozenLake-v1"))
