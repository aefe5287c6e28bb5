"""A trained agent inside a CoopIHC bundle. It needs `coopihc`; nothing else imports this module."""

from pathlib import Path
from typing import Any

import numpy as np

from rltool.errors import UsageError, suggest
from rltool.policy.shipping.loading import open_policy
from rltool.policy.shipping.wrappers import WrapperLists

try:
    from coopihc.policy.BasePolicy import BasePolicy
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"RLPolicy needs the package {error.name}. docs/shipping.md says how to install CoopIHC.",
        name=error.name,
    ) from error

__all__ = ["RLPolicy"]

_LIBRARIES = ("rltool", "stable_baselines3")


class RLPolicy(BasePolicy):
    """`env` is the bundle as an env, before any of the `wrappers` that training put around it.

    Naming Stable-Baselines3 as the `library` counts as trusting its file, which holds pickles.
    `trust` is for someone else's rltool checkpoint.
    """

    def __init__(
        self,
        action_state: Any,
        model_path: str | Path,
        learning_algorithm: str,
        env: Any,
        wrappers: WrapperLists,
        library: str,
        *,
        trust: bool = False,
        vec_normalize: str | Path | None = None,
    ) -> None:
        super().__init__(action_state=action_state)
        if library not in _LIBRARIES:
            raise UsageError(f"There is no library {library!r}. {suggest(library, _LIBRARIES)}")
        self.learning_algorithm, self.env, self.library = learning_algorithm, env, library
        bundle_env = _bundle_env(env)
        self._convertor = bundle_env._convertor  # CoopIHC has no public name for it
        self._action_names = list(bundle_env.action_space.spaces)
        if len(self._action_names) != len(self.action_state):
            raise UsageError(
                f"The env has the actions {self._action_names}, and action_state has "
                f"{list(self.action_state)}. Give the action_state of the agent that was trained."
            )
        opened = open_policy(model_path, trust or library != "rltool", vec_normalize=vec_normalize)
        if opened.library != library:
            raise UsageError(f'{model_path} needs library="{opened.library}", not "{library}".')
        if opened.algorithm.lower() != str(learning_algorithm).lower().replace("_", ""):
            raise UsageError(
                f"{model_path} was trained by {opened.algorithm}, not {learning_algorithm}. "
                f'Pass learning_algorithm="{opened.algorithm}".'
            )
        self.model = opened.wrapped(env, wrappers)

    def reset(self, random: bool = True) -> None:
        """Begins an episode, so a recurrent policy forgets the last one."""
        super().reset(random=random)
        self.model.reset()

    @BasePolicy.default_value
    def sample(self, agent_observation: Any = None, agent_state: Any = None) -> tuple[Any, float]:
        """An element for each key of `action_state`, and a reward of 0."""
        action = self.model.sample(self._convertor.filter_gamestate(agent_observation))
        self.action = [
            np.reshape(action[name], element.shape)
            for name, element in zip(self._action_names, self.action_state.values(), strict=True)
        ]
        return tuple(self.action_state.values()), 0


def _bundle_env(env: Any) -> Any:
    """CoopIHC's own env, under any adapter."""
    layer = env
    while layer is not None and "_convertor" not in getattr(layer, "__dict__", {}):
        layer = getattr(layer, "env", None)
    if layer is None:
        raise UsageError(
            f"env must be the bundle as CoopIHC's TrainGym makes it, not a {type(env).__name__}."
        )
    return layer
