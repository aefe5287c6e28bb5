"""`env.action_repeat`: one step of the agent is several of the env."""

from typing import Any

import gymnasium


class RepeatedActions(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Sums the rewards, stops at an episode's end, and gives the last observation and `info`."""

    def __init__(self, env: gymnasium.Env[Any, Any], count: int) -> None:
        super().__init__(env)
        self._count = count

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        total: Any = 0.0
        for _ in range(self._count):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total = total + reward
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info
