"""EnvPool's batches of envs, which step in C++ threads."""

import importlib.util
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from rltool.envs.adapters.facade import VectorFacade
from rltool.envs.adapters.gym import as_gymnasium_space
from rltool.errors import UsageError, suggest


def load_envpool_env(
    name: str,
    num_envs: int = 1,
    max_episode_steps: int | None = None,
    render_mode: str | None = None,
    **kwargs: Any,
) -> Any:
    if importlib.util.find_spec("envpool") is None:
        raise UsageError(f"EnvPool's {name} needs that package. Run: pip install envpool")
    import envpool

    if name not in (known := envpool.list_all_envs()):
        raise UsageError(f"EnvPool has no env {name}. {suggest(name, known)}".strip())
    if "seed" in kwargs:
        raise UsageError("Set the run's seed, not env.kwargs.seed.")
    given = {"max_episode_steps": max_episode_steps, "render_mode": render_mode}
    given = {key: value for key, value in given.items() if value}
    return envpool.make(name, "gymnasium", num_envs=num_envs, **given, **kwargs)


class EnvPool(VectorFacade):
    """Resets ended copies at once, so that no step is spent on it."""

    autoreset_mode = AutoresetMode.DISABLED
    state_is_kept_in = "EnvPool's C++ threads"
    takes_seed_list = True

    def __init__(self, env: Any) -> None:
        config = env.config
        if not hasattr(env, "observation_space"):
            raise UsageError('Make the EnvPool with env_type="gymnasium".')
        if config["batch_size"] not in (0, config["num_envs"]) or config["max_num_players"] > 1:
            raise UsageError(
                "rltool steps all copies of an EnvPool together, with one player each. Leave out "
                "batch_size and max_num_players."
            )
        observations, actions = map(as_gymnasium_space, (env.observation_space, env.action_space))
        super().__init__(env, observations, actions, config["num_envs"])
        self.max_episode_steps = config["max_episode_steps"]

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self._reseed(seed)
        if options is None:
            observation, info = self.env.reset()
            return observation, _without_ids(info)
        rows = np.flatnonzero(options["reset_mask"]).astype(np.int32)
        observation, info = self.env.reset(rows)
        return self._spread(observation, rows), self._spread(_without_ids(info), rows)

    def step(self, actions: Any) -> Any:
        *results, info = self.env.step(actions)
        return *results, _without_ids(info)

    def _reseed(self, seeds: list[int]) -> None:
        """A pool takes its seeds only when it is built, so an equal one takes its place."""
        old = self.env
        config = old.spec.config._replace(seed=seeds[0])
        if "env_seed" in config._fields:
            config = config._replace(env_seed=seeds)
        self.env = type(old)(type(old.spec)(config))
        vars(self.env).update({key: value for key, value in vars(old).items() if "render" in key})

    def _spread(self, values: Any, rows: np.ndarray) -> Any:
        """A batch of those rows as one of all rows."""
        if isinstance(values, dict):
            return {key: self._spread(part, rows) for key, part in values.items()}
        whole = np.zeros((self.num_envs, *values.shape[1:]), values.dtype)
        whole[rows] = values
        return whole


def _without_ids(info: dict[str, Any]) -> dict[str, Any]:
    """They would be logged as numbers of the episode."""
    return {key: value for key, value in info.items() if key not in ("env_id", "players")}
