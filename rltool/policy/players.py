"""Policies that play an env without learning."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rltool.backends import Backend
from rltool.envs import BatchedEnv
from rltool.envs.teams import TeamEnv
from rltool.errors import UsageError
from rltool.policy.actor import Actor, sampling_noise
from rltool.policy.critic_state import split_layout
from rltool.policy.dispatch import Dispatcher, OneGroup, PlayerRows
from rltool.policy.policy import Policy


class PolicyRows(NamedTuple):
    policy: Policy
    backend: Backend
    group: int
    rows: slice


def assign_rows(
    policy: Policy | Mapping[Any, Policy], backend: Backend, env: BatchedEnv | TeamEnv
) -> list[PolicyRows]:
    """One policy on all rows, or a team's policies, each on its agent's."""
    if isinstance(policy, Policy) and isinstance(env, BatchedEnv):
        return [PolicyRows(policy, backend, 0, slice(0, env.num_envs))]
    if isinstance(policy, Mapping) and isinstance(env, TeamEnv) and {*policy} == {*env.places}:
        return [PolicyRows(policy[name], backend, *place) for name, place in env.places.items()]
    trained = list(policy) if isinstance(policy, Mapping) else "one agent"
    found = list(env.places) if isinstance(env, TeamEnv) else "one agent"
    raise UsageError(f"The policy was trained for {trained}; the env has {found}.")


class Players:
    """`act` is for `run_steps`. It is deterministic until `sample_from` is given a generator."""

    def __init__(self, roles: Sequence[PolicyRows], env: BatchedEnv | TeamEnv) -> None:
        groups: Sequence[Any] = env.groups if isinstance(env, TeamEnv) else [env]
        self._actors, seats = [], []
        for policy, backend, group, rows in roles:
            observations, state = split_layout(groups[group].observations)
            for kind, trained, found in [
                ("observations", policy.observations, observations),
                ("actions", policy.actions.layout, groups[group].actions.layout),
            ]:
                if not trained.fits(found):
                    raise UsageError(
                        f"The policy was trained on {kind} of {trained}; the env has {found}."
                    )
            actor = Actor(policy, backend, rows.stop - rows.start)
            self._actors.append((policy, actor))
            seats.append(PlayerRows(actor, group, rows))
        if isinstance(env, TeamEnv):
            self.act = Dispatcher(seats).act
        elif state or len(seats) > 1:
            self.act = OneGroup(seats, len(state.leaves) if state else 0).act
        else:
            self.act = seats[0].player.act

    def sample_from(self, generator: np.random.Generator | None) -> None:
        for policy, actor in self._actors:
            actor.noise = None
            if generator is not None:
                own = generator.spawn(1)[0] if len(self._actors) > 1 else generator
                actor.noise = sampling_noise(policy, actor.rows, own)
