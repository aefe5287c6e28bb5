"""Envs whose copies or snapshots go wrong, and look-alikes that are sound. Tests copy this file."""

import itertools
import logging
import os
import shutil
import socket
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np

WORLD = {"place": 0}
TICKETS = itertools.count()


class Sound(gymnasium.Env):
    """Walks as far as its actions add up to, and is paid for the distance."""

    observation_space = gymnasium.spaces.Box(0, np.inf, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = self.place = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        self.place += int(action)
        return np.float32([self.time]), self.reward(), False, self.time == 10, {}

    def reward(self):
        return self.place / 10


class InGlobal(Sound):
    place = property(lambda _: WORLD["place"], lambda _, value: WORLD.update(place=value))


class InFile(Sound):
    place = property(
        lambda _: int(Path("place.txt").read_text()),
        lambda _, value: Path("place.txt").write_text(str(value)),
    )


class TakesOver(Sound):
    """Only the newest copy has the simulator."""

    def __init__(self):
        WORLD["owner"] = self.ticket = next(TICKETS)

    def reward(self):
        if WORLD["owner"] != self.ticket:
            raise RuntimeError("not connected")
        return 1.0

    def close(self):
        del WORLD["owner"]


class Maze(Sound):
    def __init__(self):
        self.prizes = np.random.random(11)

    def reward(self):
        return self.prizes[self.place]


class OnPort(Sound):
    def __init__(self, port):
        with Path("made.txt").open("a") as file:
            file.write("x")
        self.listener = socket.create_server(("127.0.0.1", port))

    def close(self):
        self.listener.close()


class SeedsNumpy(Sound):
    """Its copies share the global generator, and are the same task all the same."""

    def __init__(self):
        self.name = np.random.randint(10**6)

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            np.random.seed(seed)
        return super().reset(seed=seed)

    def reward(self):
        return np.random.random()


class TorchNoise(Sound):
    def reward(self):
        import torch

        return torch.rand(()).item()


class Counts(Sound):
    def reward(self):
        WORLD["place"] += 1
        return super().reward()


class Curriculum(Sound):
    """Its play changes with its own age, whatever other copies do."""

    def __init__(self, period):
        self.period, self.age = period, 0

    def reward(self):
        self.age += 1
        return float(self.age // self.period % 2)


class Noisy(Sound):
    def reward(self):
        return np.random.default_rng().random()


class Logs(InGlobal):
    def __init__(self, keeps_open):
        self.file = Path("steps.log").open("a", buffering=1) if keeps_open else None  # noqa: SIM115

    def reward(self):
        if self.file:
            self.file.write("step\n")
        else:
            Path("steps.log").write_text("step\n")
        return super().reward()


class Stuck(Sound):
    def reward(self):
        time.sleep(600)


class Scratch(Sound):
    """Its first reset makes a folder, which later ones need. Its episodes never end."""

    folder = None

    def reset(self, *, seed=None, options=None):
        self.folder = self.folder or tempfile.mkdtemp(dir=Path.cwd())
        os.listdir(self.folder)  # noqa: PTH208
        return super().reset(seed=seed)

    def step(self, action):
        return *super().step(action)[:3], False, {}

    def close(self):
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)

    def __getstate__(self):
        return vars(self)

    def __setstate__(self, state):
        vars(self).update(state)


class WarmsUp(Sound):
    """Another copy in the same process would find it warm, and go on alike."""

    def reward(self):
        WORLD["place"] += 1
        return float(WORLD["place"] > 15)


class Connects(Sound):
    def reward(self):
        if self.time == 1:
            WORLD["connection"] = 1.0
        return WORLD["connection"]


class Unwilling(Sound):
    def __init__(self, how):
        self.how = how

    def __getstate__(self):
        return vars(self)

    def __setstate__(self, state):
        vars(self).update(state)
        if self.how == "warns":
            logging.getLogger("rltool").warning("The cache is gone.")
        else:
            os._exit(7)
