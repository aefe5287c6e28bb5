"""A Gymnasium env whose `reset` has an older signature."""

import functools
import inspect
from typing import Any

import gymnasium

from rltool.envs.adapters.attributes import accepts, layers_of
from rltool.errors import UsageError


def with_usual_reset(env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
    """Every wrapper passes `options` on, and rltool has none, so any layer can do without them.

    The method is replaced in place, since a further wrapper would not fit earlier snapshots.
    """
    for layer in layers_of(env):
        takes_options = accepts(layer.reset, "seed", "options")
        if accepts(layer.reset, "seed"):
            if not takes_options:
                layer.reset = functools.partial(_reset_without_options, layer)
        elif takes_options:  # and has no default for them
            layer.reset = functools.partial(type(layer).reset, layer, options=None)
        else:
            raise UsageError(
                f"{type(layer).__name__}.reset{inspect.signature(layer.reset)} cannot be called "
                "with a seed.\nDeclare it as reset(self, *, seed=None, options=None), begin it "
                "with super().reset(seed=seed), and return (observation, info)."
            )
    return env


def _reset_without_options(env: Any, *, seed: int | None = None, options: Any = None) -> Any:
    return type(env).reset(env, seed=seed)
