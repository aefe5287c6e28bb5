"""Times steps of replay agents in turns, so that a change in the machine's pace reaches all alike.

A step is one of the env and the update that it earns.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import gymnasium
import torch

from rltool import agents
from rltool.backends.threads import using_kernel_threads
from rltool.cli.process import tune_process
from rltool.envs import wrap_env
from rltool.rollouts import collect_rollouts

_WARM_UP = 300
_STEPS_IN_A_TURN = 12  # which every policy delay and burst divides

Turn = Callable[[], object]


def rltools_turn(name: str, env: str, **settings: Any) -> Turn:
    game = wrap_env(gymnasium.make(env))
    spaces = game.observation_space, game.action_space
    settings |= {"learning_starts": _WARM_UP, "backend": "native", "device": "cpu", "seed": 0}
    agent = getattr(agents, name)(*spaces, **settings)
    collect_rollouts(agent, game, _WARM_UP)

    def turn() -> None:
        for _ in range(_STEPS_IN_A_TURN // agent.learn_step):
            collect_rollouts(agent, game)
            agent.learn()

    return turn


def peers_turn(algorithm: Any, env: str, **settings: Any) -> Turn:
    model = algorithm("MlpPolicy", env, learning_starts=_WARM_UP, device="cpu", seed=0, **settings)
    model.learn(_WARM_UP)
    return partial(model.learn, _STEPS_IN_A_TURN, reset_num_timesteps=False)


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    tune_process()
    torch.set_num_threads(count)
    with using_kernel_threads(count):
        yield


def seconds_a_step(turns: list[Turn], rounds: int, clock: Callable[[], float]) -> list[float]:
    """The median for each."""

    def timed(turn: Turn) -> float:
        began = clock()
        turn()
        return (clock() - began) / _STEPS_IN_A_TURN

    for turn in turns:
        turn()  # in which rltool's step is captured
    times = [[*map(timed, turns)] for _ in range(rounds)]
    return [*map(statistics.median, zip(*times, strict=True))]


def xqc_beside_sac(env: str, threads: int, rounds: int = 30) -> dict[str, float]:
    """Each with its defaults."""
    from stable_baselines3 import SAC

    with using_threads(threads):
        turns = [rltools_turn("XQC", env), rltools_turn("SAC", env), peers_turn(SAC, env)]
        seconds = seconds_a_step(turns, rounds, time.perf_counter)
    return dict(zip(("xqc", "sac", "sb3"), seconds, strict=True))
