"""Policies that play an env without learning."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rltool.backends import Backend
from rltool.envs import BatchedEnv
from rltool.envs.groups import SOLE_AGENT
from rltool.errors import UsageError
from rltool.policy.actor import Actor, sampling_noise
from rltool.policy.critic_state import split_layout
from rltool.policy.dispatch import PlayerRows, as_one_player
from rltool.policy.policy import Policy
from rltool.seeding import derive_generator


class PolicyRows(NamedTuple):
    """A policy, what runs it, and the rows of one group that it plays."""

    policy: Policy
    backend: Backend
    group: int
    rows: slice


def by_agent(policy: Policy | Mapping[Any, Policy]) -> Mapping[Any, Policy]:
    """Under the names that an env's `places` have."""
    return policy if isinstance(policy, Mapping) else {SOLE_AGENT: policy}


def assign_rows(
    policy: Policy | Mapping[Any, Policy], backend: Backend, env: BatchedEnv
) -> list[PolicyRows]:
    """One policy on all rows, or a team's policies, each on its agent's."""
    policies = by_agent(policy)
    if policies.keys() != env.places.keys():
        trained, found = (
            "one agent" if SOLE_AGENT in names else list(names) for names in (policies, env.places)
        )
        raise UsageError(f"The policy was trained for {trained}; the env has {found}.")
    return [PolicyRows(policies[name], backend, *place) for name, place in env.places.items()]


class Players:
    """`act` is for `run_steps`. It is deterministic until `start_round` says otherwise."""

    def __init__(self, assigned: Sequence[PolicyRows], env: BatchedEnv) -> None:
        self._actors, players = [], []
        for policy, backend, group, rows in assigned:
            observations = split_layout(env.groups[group].observations).policy
            for kind, trained, found in [
                ("observations", policy.observations, observations),
                ("actions", policy.actions.layout, env.groups[group].actions.layout),
            ]:
                if not trained.fits(found):
                    raise UsageError(
                        f"The policy was trained on {kind} of {trained}; the env has {found}."
                    )
            actor = Actor(policy, backend, rows.stop - rows.start)
            self._actors.append((policy, actor))
            players.append(PlayerRows(actor, group, rows))
        self.act = as_one_player(players, env).act

    def start_round(self, seed: int, deterministic: bool) -> None:
        generator = derive_generator(seed, "act")
        for policy, actor in self._actors:
            actor.noise = None
            if not deterministic:
                own = generator.spawn(1)[0] if len(self._actors) > 1 else generator
                actor.noise = sampling_noise(policy, actor.rows, own)
