"""The return of a trained policy, on Gymnasium's env."""

from collections.abc import Callable

import gymnasium
import numpy as np

from workloads import Workload

EVALUATION_SEED = 1000
EVALUATION_ENVS = 10


def mean_return(work: Workload, act: Callable[[np.ndarray], np.ndarray]) -> float:
    """Over the first episode of each of `work.episodes` envs. `act` takes and gives a batch."""
    envs = gymnasium.make_vec(work.env, work.episodes, "sync")
    space = envs.single_action_space
    observations, _ = envs.reset(seed=EVALUATION_SEED)
    returns, playing = np.zeros(work.episodes), np.ones(work.episodes, bool)
    while playing.any():
        actions = act(observations)
        if isinstance(space, gymnasium.spaces.Box):
            actions = actions.clip(space.low, space.high)
        observations, rewards, terminated, truncated, _ = envs.step(actions)
        returns += rewards * playing
        playing &= ~(terminated | truncated)
    return float(returns.mean())
