"""What the adapters of other packages' batched envs share."""

from typing import Any

import gymnasium
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space


class VectorFacade(VectorEnv[Any, Any, Any]):
    """Another package's batch of envs, seen as a Gymnasium vector env."""

    autoreset_mode: AutoresetMode

    def __init__(
        self,
        env: Any,
        observation_space: gymnasium.Space[Any],
        action_space: gymnasium.Space[Any],
        num_envs: int,
    ) -> None:
        self.env, self.num_envs = env, int(num_envs)
        self.single_observation_space, self.single_action_space = observation_space, action_space
        self.observation_space = batch_space(observation_space, self.num_envs)
        self.action_space = batch_space(action_space, self.num_envs)
        self.render_mode = getattr(env, "render_mode", None)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        holder = self.env if hasattr(self.env, name) else getattr(self.env, "unwrapped", self.env)
        return getattr(holder, name)

    def render(self) -> Any:
        return self.env.render()

    def close_extras(self, **_: Any) -> None:
        if hasattr(self.env, "close"):
            self.env.close()
