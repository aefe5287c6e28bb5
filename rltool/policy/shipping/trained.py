"""A trained policy as a plain object: raw observation in, env-ready action out."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from rltool.arrays import Observation
from rltool.errors import UsageError
from rltool.noises import Noise
from rltool.policy.actor import Actor, sampling_noise
from rltool.policy.critic_state import policy_part
from rltool.policy.placement import choose_backend
from rltool.policy.policy import Policy
from rltool.seeding import derive_generator
from rltool.spaces.refusals import BadValue
from rltool.spaces.values import Reader

if TYPE_CHECKING:
    import gymnasium


class TrainedPolicy:
    """Holds the scaler and the action bounds, and needs no env and no config."""

    def __init__(self, policy: Policy, seed: int | None = None) -> None:
        self._policy = policy
        self._backend = choose_backend("auto", torch.device("cpu"), policy)
        self._generator = np.random.default_rng() if seed is None else derive_generator(seed, "act")
        self._actors: dict[int, Actor] = {}
        self._noises: dict[int, Noise] = {}
        self._firsts: dict[tuple[int, bool], np.ndarray] = {}
        self._reader = Reader(policy.observations)
        self.reset()

    @property
    def observation_space(self) -> "gymnasium.Space[Any]":
        return self._policy.observations.space()

    @property
    def action_space(self) -> "gymnasium.Space[Any]":
        return self._policy.actions.layout.space()

    def reset(self) -> None:
        """Call it when an episode begins."""
        self._running_rows = 0
        self.observation: Any = None
        self.action: Any = None

    def sample(
        self, observation: Any, action_mask: Any = None, *, deterministic: bool = True
    ) -> Any:
        """The action for one observation, or a batch of actions for a batch.

        `action_mask` marks the legal actions, unless the observation has a key of that name.
        """
        parts, is_batch = self._split(observation)
        rows = len(parts[0])
        if action_mask is not None or self._policy.masked:
            parts = (*parts, self._legal(policy_part(observation), action_mask, rows))
        if rows not in self._actors:
            self._actors[rows] = Actor(self._policy, self._backend, rows)
        if not deterministic and rows not in self._noises:
            self._noises[rows] = sampling_noise(self._policy, rows, self._generator)
        actor = self._actors[rows]
        actor.noise = None if deterministic else self._noises[rows]
        is_first = rows != self._running_rows
        if (rows, is_first) not in self._firsts:
            self._firsts[rows, is_first] = np.full(rows, is_first)
        (action,) = actor.act(parts, self._firsts[rows, is_first])

        codec = self._policy.actions
        self.action = codec.decode_batch(action) if is_batch else codec.decode_rows(action)[0]
        self.observation, self._running_rows = observation, rows
        return self.action

    def _split(self, observation: Any) -> tuple[Observation, bool]:
        layout = self._policy.observations
        if (plain := self._reader.plain) and plain.is_sound(observation):  # the usual case
            return (np.asarray(observation, layout.leaves[0].stored_dtype)[None],), False
        parts, is_batch = layout.split(policy_part(observation))
        try:
            self._reader.check(parts)
        except BadValue as error:
            raise error.alone() from None
        return parts, is_batch

    def _legal(self, observation: Any, action_mask: Any, rows: int) -> np.ndarray:
        if action_mask is None and isinstance(observation, Mapping):
            action_mask = observation.get("action_mask")
        if action_mask is None:
            raise UsageError(
                "This policy was trained with action masks, and never learned to avoid illegal "
                "actions.\nPass the env's mask: sample(observation, action_mask=...)."
            )
        return self._policy.actions.parse_mask(action_mask, rows)


def policy_inside(trained: TrainedPolicy) -> Policy:
    return trained._policy
