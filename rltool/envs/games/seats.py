"""One player's side of a game as a Gymnasium env, so that wrappers can go around it.

All copies' opponents move in one batch, and so a move cannot be played inside the wrappers' `step`.
It is played first. Its result then passes up through them as if it had just happened.
"""

from typing import Any

import gymnasium
from gymnasium.utils.env_checker import data_equivalence

from rltool.envs.adapters.attributes import layers_of
from rltool.errors import UsageError


class Seat(gymnasium.Env[Any, Any]):
    def __init__(self, game: Any, player: Any) -> None:
        self.observation_space = game.observation_space(player)
        self.action_space = game.action_space(player)
        self.metadata = dict(getattr(game, "metadata", {}))
        self.render_mode = getattr(game, "render_mode", None)
        self._chosen: Any = None  # the latest action, before the wrappers and after them
        self._played: Any = None
        self._pending: Any = None  # what the next `reset` or `step` returns

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        return self._take()

    def step(self, action: Any) -> Any:
        if action is not self._played and not data_equivalence(action, self._played):
            raise UsageError(
                "With env.opponent, a wrapper may change an action only as an ActionWrapper, and "
                "the same way each time.\nTake this one out of env.wrappers, or let the game "
                "itself do what it does."
            )
        return self._take()

    def _take(self) -> Any:
        result, self._pending = self._pending, None
        if result is None:
            raise UsageError(
                "With env.opponent, a wrapper cannot step or reset the env by itself.\nTake this "
                "one out of env.wrappers, or let the game itself do what it does."
            )
        return result


def move_of(view: gymnasium.Env[Any, Any], action: Any) -> Any:
    """What reaches the game of an action that is given to a wrapped `Seat`."""
    *wrappers, seat = layers_of(view)
    seat._chosen = action
    for wrapper in wrappers:
        if isinstance(wrapper, gymnasium.ActionWrapper):
            action = wrapper.action(action)
    seat._played = action
    return action


def step_with(view: gymnasium.Env[Any, Any], result: tuple[Any, ...]) -> Any:
    """What the wrappers make of the result of the latest move."""
    seat: Any = view.unwrapped
    seat._pending = result
    return view.step(seat._chosen)


def ready_reset(view: gymnasium.Env[Any, Any], start: tuple[Any, ...]) -> None:
    """The wrappers' next `reset` is to find this observation and info."""
    seat: Any = view.unwrapped
    seat._pending = start
