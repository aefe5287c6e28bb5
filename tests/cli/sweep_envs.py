"""An env that misbehaves in the ways that a sweep must outlast."""

import os
import signal
import time
from pathlib import Path

from gymnasium.envs.classic_control import CartPoleEnv

_UNLUCKY_STEP = 40


class Unlucky(CartPoleEnv):
    """Sends its process, or with `to_all` its group as Ctrl-C does, one signal in mid-run."""

    def __init__(self, send=None, to_all=False):
        super().__init__()
        self.send, self.to_all, self.steps = send, to_all, 0

    def step(self, action):
        self.steps += 1
        if self.steps == 1:
            Path(f"process-{os.getpid()}").write_text(os.environ.get("OMP_NUM_THREADS", ""))
            Path(f"gpu-{os.environ.get('CUDA_VISIBLE_DEVICES')}").touch()
        if self.send and self.steps == _UNLUCKY_STEP and not Path("signalled").exists():
            Path("signalled").touch()
            os.kill(0 if self.to_all else os.getpid(), signal.Signals[self.send])
        return super().step(action)


class Sociable(Unlucky):
    """Waits for a second process, so that the first does not take all the work."""

    def step(self, action):
        result, deadline = super().step(action), time.monotonic() + 60
        while len([*Path().glob("process-*")]) < 2:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return result
