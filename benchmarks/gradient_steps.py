"""Times an agent's gradient step on both backends, through the Python API."""

import time
from collections.abc import Callable
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium
import torch

from results import Row
from rltool import agents
from rltool.envs import wrap_env
from rltool.rollouts import collect_rollouts
from rltool.trainers import train

_WARM_UP = 256
_FEWEST_TURNS = 2
# Small steps are timed in bursts, which hide the cost of a call to `learn`.
_LONGEST_BURST = 32
_PRODUCTS_IN_A_BURST = 2**25


def compare_backends(agent: str, env: str, sizes: list[list[int]], seconds: float) -> list[Row]:
    cores, rows = torch.get_num_threads(), []
    for width, batch_size in sizes:
        torch.set_num_threads(cores)
        rows.append(_compare(getattr(agents, agent.upper()), env, width, batch_size, seconds))
    return rows


def _compare(algorithm: Any, env: str, width: int, batch_size: int, seconds: float) -> Row:
    burst = max(1, min(_LONGEST_BURST, _PRODUCTS_IN_A_BURST // (width**2 * batch_size)))
    settings = {"batch_size": batch_size, "learning_starts": _WARM_UP}
    shared = {"model": {"hidden": [width, width]}, "device": "cpu", "seed": 0}
    threads = _usual_threads(algorithm, env, settings, shared)
    torch.set_num_threads(threads)

    turns, picked = {}, {}
    for backend in ("auto", "eager"):
        game = wrap_env(gymnasium.make(env))
        spaces = game.observation_space, game.action_space
        agent = algorithm(
            *spaces, backend=backend, updates_per_timestep=burst, **settings, **shared
        )
        turns[backend], picked[backend] = _timed_turn(agent, game), agent.backend

    times: dict[str, list[float]] = {backend: [] for backend in turns}
    ends_at = time.perf_counter() + seconds
    while len(times["auto"]) < _FEWEST_TURNS or time.perf_counter() < ends_at:
        for backend, turn in turns.items():
            times[backend].append(turn())
    facts = {"width": width, "batch_size": batch_size, "threads": threads}
    return facts | {"backend": picked["auto"].name} | {k: min(v) for k, v in times.items()}


def _usual_threads(algorithm: Any, env: str, settings: Row, shared: Row) -> int:
    """From a run of one step, so that the rule is not written down twice."""
    config = shared | {
        "agent": {"_target_": f"rltool.agents.{algorithm.__name__}", **settings},
        "env": {"id": env},
        "trainer": {"timesteps": 1, "eval_episodes": 1, "eval_max_episode_steps": 1},
    }
    with TemporaryDirectory() as folder:
        return train(config | {"run_dir": folder})["threads"]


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
