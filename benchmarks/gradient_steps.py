"""Times an agent's gradient step on both backends, through the Python API."""

import time
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
import torch

from results import Row
from rltool import agents
from rltool.backends.bfloat16 import cpu_has_bfloat16
from rltool.backends.threads import using_kernel_threads
from rltool.cli.process import tune_process
from rltool.envs import wrap_env
from rltool.policy.placement import is_large
from rltool.rollouts import collect_rollouts

_WARM_UP = 256
_FEWEST_TURNS = 2
_STEPS_IN_AN_EPOCH = 4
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
    facts = {"width": width, "batch_size": batch_size, "threads": cores}
    return facts | _best_turns(turns, lineup, seconds) | {"backend": picked["auto"].name}


def _best_turns(
    turns: dict[str, Callable[[], float]], lineup: list[tuple[str, int]], seconds: float
) -> dict[str, float]:
    """`lineup` has the name of each turn of a round, with PyTorch's threads for it."""
    times: dict[str, list[float]] = {backend: [] for backend in turns}
    ends_at = time.perf_counter() + seconds
    while len(times["auto"]) < _FEWEST_TURNS or time.perf_counter() < ends_at:
        for backend, threads in lineup:
            torch.set_num_threads(threads)
            times[backend].append(turns[backend]())
    return {name: min(each) for name, each in times.items()}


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


class _RandomImages(gymnasium.Env):
    def __init__(self, shape: list[int], high: int) -> None:
        self.observation_space = gymnasium.spaces.Box(0, high, shape, np.uint8, seed=0)
        self.action_space = gymnasium.spaces.Discrete(6)

    def reset(self, **_: Any) -> Any:
        return self.observation_space.sample(), {}

    def step(self, action: int) -> Any:
        return self.observation_space.sample(), float(action == 1), False, False, {}


def compare_on_images(
    shape: list[int], high: int, model: Row, batch_sizes: list[int], seconds: float
) -> list[Row]:
    tune_process()
    cores, rows = torch.get_num_threads(), []
    choices = {"auto": {"backend": "auto"}, "eager": {"backend": "eager"}}
    choices |= {"bfloat16": {"precision": "bfloat16"}} if cpu_has_bfloat16() else {}
    lineup = [(name, n) for name in choices for n in ({1} if name == "auto" else {1, cores})]
    for batch_size in batch_sizes:
        turns, picked = {}, {}
        for name, choice in choices.items():
            env = wrap_env(_RandomImages(shape, high))
            settings = {"model": model, "preprocessor": "none", "device": "cpu", "seed": 0}
            agent = agents.PPO(env.observation_space, env.action_space, **settings, **choice)
            with using_kernel_threads(cores):
                turns[name], picked[name] = _timed_steps(agent, env, batch_size), agent.backend
        facts = {"batch_size": batch_size, "backend": picked["auto"].name}
        rows.append(facts | _best_turns(turns, lineup, seconds))
    return rows


def _timed_steps(agent: Any, env: Any, batch_size: int) -> Callable[[], float]:
    """What it returns takes an epoch of gradient steps, and tells the seconds of one."""
    collect_rollouts(agent, env, _STEPS_IN_AN_EPOCH * batch_size)
    (epoch,) = agent.shuffled_epochs(agent.take_rollout()[0], agent.minibatches(batch_size), 1)
    step = agent.compile_descent(agent.losses, agent.optimizer)

    def turn() -> float:
        began = time.perf_counter()
        step.scan(epoch)
        return (time.perf_counter() - began) / len(epoch.mask)

    turn()
    return turn
