"""Times an agent's gradient step on both backends, through the Python API."""

import time
from collections.abc import Callable
from typing import Any

import gymnasium
import torch

from results import Row
from rltool import agents
from rltool.backends.threads import using_kernel_threads
from rltool.cli.process import tune_process
from rltool.envs import wrap_env
from rltool.policy.placement import is_large
from rltool.rollouts import collect_rollouts

_WARM_UP = 256
_FEWEST_TURNS = 2
# Small steps are timed in bursts, which hide the cost of a call to `learn`.
_LONGEST_BURST = 32
_PRODUCTS_IN_A_BURST = 2**25


def compare_backends(agent: str, env: str, sizes: list[list[int]], seconds: float) -> list[Row]:
    tune_process()
    algorithm, cores = getattr(agents, agent.upper()), torch.get_num_threads()
    return [_compare(algorithm, env, *size, seconds, cores) for size in sizes]


def _compare(
    algorithm: Any, env: str, width: int, batch_size: int, seconds: float, cores: int
) -> Row:
    burst = max(1, min(_LONGEST_BURST, _PRODUCTS_IN_A_BURST // (width**2 * batch_size)))
    settings = {"batch_size": batch_size, "learning_starts": _WARM_UP}
    shared = {"model": {"hidden": [width, width]}, "device": "cpu", "seed": 0}

    turns, picked = {}, {}
    for backend in ("auto", "eager"):
        game = wrap_env(gymnasium.make(env))
        spaces = game.observation_space, game.action_space
        agent = algorithm(
            *spaces, backend=backend, updates_per_timestep=burst, **settings, **shared
        )
        with using_kernel_threads(cores):
            turns[backend], picked[backend] = _timed_turn(agent, game), agent.backend

    # Eager has the better of one thread and all; auto has what `rltool train` gives it.
    usual = cores if is_large(agent.policy) else 1
    lineup = [("auto", usual), *(("eager", threads) for threads in {1, cores})]
    times: dict[str, list[float]] = {backend: [] for backend in turns}
    ends_at = time.perf_counter() + seconds
    while len(times["auto"]) < _FEWEST_TURNS or time.perf_counter() < ends_at:
        for backend, threads in lineup:
            torch.set_num_threads(threads)
            times[backend].append(turns[backend]())
    facts = {"width": width, "batch_size": batch_size, "threads": cores}
    return facts | {"backend": picked["auto"].name} | {k: min(v) for k, v in times.items()}


def _timed_turn(agent: Any, env: Any) -> Callable[[], float]:
    """What it returns earns a burst of updates, and tells the seconds of one."""

    def turn() -> float:
        collect_rollouts(agent, env, 1)
        updates, began = agent.updates, time.perf_counter()
        agent.learn()
        return (time.perf_counter() - began) / (agent.updates - updates)

    collect_rollouts(agent, env, _WARM_UP)
    turn()  # in which the step is captured
    return turn
