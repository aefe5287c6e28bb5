"""The form that every multi-agent env takes inside rltool: more rows, in groups of equal spaces."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import gymnasium
import numpy as np

from rltool.arrays import Array, Observation, all_finite, copy_as, like
from rltool.envs.exits import exits_refused
from rltool.envs.faults import name_step
from rltool.envs.groups import Spaces, groups_of, places_in
from rltool.envs.snapshots import NoSnapshot, Snapshots
from rltool.envs.steps import Step, TeamEpisode, TeamStep
from rltool.errors import UsageError
from rltool.seeding import derive_seed
from rltool.spaces import Layout
from rltool.spaces.refusals import BadValue, NotFinite
from rltool.spaces.values import Reader, not_finite


class TeamObservation(NamedTuple):
    observation: tuple[Observation, ...]  # for each group
    state: Observation  # `[num_envs, ...]` arrays, or none unless the env `gives_state`


Sight = TeamObservation  # The first release's snapshots pickle it under this name.


class RawTeamStep(NamedTuple):
    """What an adapter reports of one step. The arrays are `[agents, num_envs]`, as in `places`."""

    observed: TeamObservation  # to act on next
    reached: TeamObservation  # where the actions really led
    reward: Array
    terminated: Array
    truncated: Array
    valid: Array  # who acted; the others have no reward and no flag
    ended: Mapping[int, dict[str, float]]  # by env, the numbers in the last infos of an episode


class TeamEnv(ABC):
    """Copies of a multi-agent env that step together, and start anew when all agents have left.

    `observation_space` and `action_space` are dicts by agent. `observation`, `first`, `masked` and
    the actions that `step` takes have an item for each of `groups`, as a `BatchedEnv` would have
    it. The steps of an agent that is absent are not `valid`.
    """

    first: list[Array]
    done: Array  # for each env, whether the last step ended its episode
    info: Any  # the env's latest, untouched
    device: Any = "cpu"

    _SAVED: tuple[str, ...] = (
        "_sight",
        "first",
        "done",
        "_steps",
        "_scores",
        "_lengths",
        "_took_part",
    )

    def __init__(
        self,
        observation_space: Spaces,
        action_space: Spaces,
        state_space: gymnasium.Space[Any] | None,
        num_envs: int,
        time_limit: int | None,
    ) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.state_space, self.num_envs, self.time_limit = state_space, num_envs, time_limit
        self.groups = groups_of(observation_space, action_space)
        self.places = places_in(self.groups, num_envs)
        self._readers = [Reader(group.observations) for group in self.groups]
        self._state_reader: Reader | None = None
        self.masked = [False] * len(self.groups)
        self.detects_masks = True  # these two are for the owner to change, before `reset`
        self.gives_state = False
        self._steps = 0
        self.snapshots = Snapshots(self._copies)

    @abstractmethod
    def _reset(self, seeds: list[int] | None) -> TeamObservation: ...

    @abstractmethod
    def _step(self, actions: Sequence[Array]) -> RawTeamStep: ...

    @abstractmethod
    def _copies(self) -> list[Any]:
        """The objects that hold the envs' state, or `NoSnapshot`."""

    @abstractmethod
    def _attribute(self, name: str) -> Any: ...

    @abstractmethod
    def render(self) -> Any: ...

    @abstractmethod
    def close(self) -> None: ...

    def attribute(self, name: str) -> Any:
        """That attribute or method of the user's first env, or None."""
        return self.state_space if name == "state_space" else self._attribute(name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def observation(self) -> tuple[Observation, ...]:
        return self._sight.observation

    @property
    def scores(self) -> Array:
        """For each env, the mean over its agents of the running episode's rewards."""
        return self._scores.sum(0) / self._took_part.sum(0).clip(1)

    def reset(self, seed: int | None = None) -> tuple[Observation, ...]:
        self._steps, envs = 0, range(self.num_envs)
        seeds = None if seed is None else [derive_seed(seed, "env", index) for index in envs]
        space = self.state_space if self.gives_state else None
        self._state_layout = None if space is None else Layout.of(space, "state")
        self._state_reader = Reader(self._state_layout) if self._state_layout else None
        with self.snapshots.around_reset(seed), exits_refused("the env", self._when):
            self._sight = self._reset(seeds)
        self._check(self._sight)
        nobody = like(np.zeros((len(self.places), self.num_envs), bool), self.observation[0][0])
        self._took_part, self._scores = nobody, copy_as(nobody, np.float64)
        self._lengths = copy_as(nobody[0], np.int64)
        self.first, self.done = self._by_group(~nobody), copy_as(nobody[0], bool)
        return self.observation

    def step(self, actions: Sequence[Array]) -> TeamStep:
        self._steps += 1
        state = self._sight.state
        with exits_refused("the env", self._when):
            self._sight, reached, reward, terminated, truncated, valid, ended = self._step(actions)
        self._check(reached)
        if self._sight is not reached:
            self._check(self._sight)
        if not all_finite(reward):
            raise self._located(not_finite(reward.reshape(-1), "the reward"), list(self.places))

        moved = valid.any(0)
        self._scores += reward
        self._took_part |= valid
        self._lengths += moved
        self.first = self._by_group(terminated | truncated | ~valid)
        self.done = copy_as(moved & False, bool)
        self.done[list(ended)] = True
        signals = map(self._by_group, (reward, terminated, truncated, valid))
        steps = [
            Step(observation, paid, over, cut_off, acted, int(acted.sum()), ())
            for observation, paid, over, cut_off, acted in zip(
                reached.observation, *signals, strict=True
            )
        ]
        episodes = [self._finish_episode(index, numbers) for index, numbers in ended.items()]
        return TeamStep(steps, state, reached.state, int(moved.sum()), episodes)

    def snapshot(self) -> bytes | None:
        """All that `restore` needs to go on from here, or None; `why_no_snapshot` then says why."""
        try:
            copies = self.snapshots.save()
        except NoSnapshot:
            return None
        return pickle.dumps(({name: getattr(self, name) for name in self._SAVED}, copies))

    @property
    def why_no_snapshot(self) -> str | None:
        try:
            self.snapshots.save()
        except NoSnapshot as reason:
            return str(reason)
        return None

    def restore(self, data: bytes) -> bool:
        """Goes on from a snapshot of an env that was made alike. It unpickles: trust `data`.

        Where that would do harm, it logs why, leaves the env as it is and returns False.
        """
        own, copies = pickle.loads(data)
        self.reset(seed=0)  # which finds the masks
        if not self.snapshots.load(copies):
            return False
        vars(self).update(own)
        return True

    def _finish_episode(self, index: int, numbers: dict[str, float]) -> TeamEpisode:
        columns = self._scores[:, index].tolist(), self._took_part[:, index].tolist()
        scores = {name: own for name, own, was in zip(self.places, *columns, strict=True) if was}
        mean, length = float(self.scores[index]), int(self._lengths[index])
        self._scores[:, index], self._took_part[:, index], self._lengths[index] = 0, False, 0
        return TeamEpisode(index, mean, length, numbers, scores)

    def _by_group(self, signal: Array) -> list[Array]:
        parts, start = [], 0
        for group in self.groups:
            parts.append(signal[start : start + len(group.members)].reshape(-1))
            start += len(group.members)
        return parts

    def _check(self, observed: TeamObservation) -> None:
        for group, reader, parts in zip(
            self.groups, self._readers, observed.observation, strict=True
        ):
            try:
                reader.check(parts)
            except BadValue as error:
                raise self._located(error, group.members) from None
        if self._state_reader:
            try:
                self._state_reader.check(observed.state)
            except BadValue as error:
                raise self._located(error, ["the team's state"]) from None

    def _located(self, error: BadValue, owners: Sequence[Any]) -> UsageError:
        """`error` is about a batch with each owner's rows in turn."""
        owner, index = divmod(error.row or 0, self.num_envs)
        who = f"{owners[owner]} in env {index}"
        if isinstance(error, NotFinite):
            return UsageError(
                f"There is NaN or an infinite value in {error.start} of {who} {self._when()}. "
                "Nothing has been learned from it.\nThe env must return finite numbers."
            )
        return error.at(self._when(), who)

    def _when(self) -> str:
        return name_step(self._steps)
