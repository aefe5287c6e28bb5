"""A state that the env shows to the critic alone, as one part of the observation."""

from typing import Any

import gymnasium

from rltool.envs.adapters.attributes import accepts, attribute_of, method_of

POLICY, CRITIC = "policy", "critic"


def with_critic(observation_space: Any, state_space: Any) -> gymnasium.spaces.Dict:
    return gymnasium.spaces.Dict({POLICY: observation_space, CRITIC: state_space})


def has_critic_part(space: Any) -> bool:
    return isinstance(space, gymnasium.spaces.Dict) and set(space) == {POLICY, CRITIC}


def is_state_offered(state_space: Any, state: Any) -> bool:
    return isinstance(state_space, gymnasium.Space) and accepts(state)


def with_state_in_observation(env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
    if has_critic_part(env.observation_space) and attribute_of(env, "critic_only"):
        return env
    state = method_of(env, "state")
    is_due = state is not None and is_state_offered(attribute_of(env, "state_space"), state)
    return _StateInObservation(env) if is_due else env


class _StateInObservation(gymnasium.ObservationWrapper[Any, Any, Any]):
    critic_only = True

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        state_space = env.get_wrapper_attr("state_space")
        self.observation_space = with_critic(env.observation_space, state_space)
        self._ask = env.get_wrapper_attr("state")

    def observation(self, observation: Any) -> dict[str, Any]:
        return {POLICY: observation, CRITIC: self._ask()}
