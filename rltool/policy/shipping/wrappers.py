"""Gym wrappers around a policy, where there is no env to wrap."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium

from rltool.envs.adapters.gym import GymEnv
from rltool.errors import UsageError, suggest
from rltool.policy.policy import Policy
from rltool.policy.shipping.trained import TrainedPolicy
from rltool.spaces import Layout

WrapperLists = Mapping[str, Sequence[Callable[[Any], Any]]]
_METHODS = {"observation_wrappers": "observation", "action_wrappers": "action"}


class WrappedPolicy(TrainedPolicy):
    """Takes one observation of `env` at a time, and gives that env's action.

    The wrappers go around `env` as they did for training, with each list innermost first.
    """

    def __init__(self, policy: Policy, env: Any, lists: WrapperLists, seed: int | None) -> None:
        super().__init__(policy, seed)
        if not isinstance(lists, Mapping):
            raise UsageError(f"wrappers must be a dict with the lists {' and '.join(_METHODS)}.")
        for key in lists:
            if key not in _METHODS:
                raise UsageError(f"wrappers has no list {key!r}. {suggest(str(key), _METHODS)}")
        self._bare = _as_gymnasium(env)
        steps: dict[str, list[Callable[[Any], Any]]] = {"observation": [], "action": []}
        for key, method in _METHODS.items():
            for make in lists.get(key, ()):
                env = make(_as_gymnasium(env) if _is_for_gymnasium(make) else env)
                steps[method].append(_conversion(env, method))
        self._forward, self._back = steps["observation"], steps["action"][::-1]

        wrapped = _as_gymnasium(env)
        for role, trained, space in [
            ("observation", policy.observations, wrapped.observation_space),
            ("action", policy.actions.layout, wrapped.action_space),
        ]:
            if not trained.fits(found := Layout.of(space, role)):
                raise UsageError(
                    f"The policy was trained on {role}s of {trained}, and with these wrappers the "
                    f"env has {found}. List the wrappers that training had, innermost first."
                )

    @property
    def observation_space(self) -> gymnasium.Space[Any]:
        return self._bare.observation_space

    @property
    def action_space(self) -> gymnasium.Space[Any]:
        return self._bare.action_space

    def sample(
        self, observation: Any, action_mask: Any = None, *, deterministic: bool = True
    ) -> Any:
        seen = observation
        for convert in self._forward:
            seen = convert(seen)
        action = super().sample(seen, action_mask, deterministic=deterministic)
        for convert in self._back:
            action = convert(action)
        self.observation, self.action = observation, action
        return action


def _as_gymnasium(env: Any) -> gymnasium.Env[Any, Any]:
    return env if isinstance(env, gymnasium.Env) else GymEnv(env)


def _is_for_gymnasium(make: Any) -> bool:
    target = getattr(make, "func", make)  # of a functools.partial
    return isinstance(target, type) and issubclass(target, gymnasium.Wrapper)


def _conversion(wrapper: Any, method: str) -> Callable[[Any], Any]:
    kind = type(wrapper)
    plain_steps = (gymnasium.ObservationWrapper.step, gymnasium.ActionWrapper.step)
    keeps_time = isinstance(wrapper, gymnasium.Wrapper) and kind.step not in plain_steps
    # Asked of the class, since an old wrapper answers for those inside it.
    if keeps_time or not hasattr(kind, method):
        raise UsageError(
            f"{kind.__name__} does not work by an `{method}` method alone, so it cannot be among "
            f"the {method}_wrappers. Wrap the env in it yourself, and pass that as env."
        )
    return getattr(wrapper, method)
