"""The batched form of a multi-agent env: more rows, in groups of equal spaces."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from rltool.arrays import (
    Array,
    Observation,
    all_finite,
    copy_as,
    is_tensor,
    like,
    to_numpy_together,
)
from rltool.envs.batched import BatchedEnv, SavedEnv
from rltool.envs.exits import exits_refused
from rltool.envs.groups import Spaces, describe_spaces, groups_of, places_in
from rltool.envs.steps import NOTHING, WAITS, Step, TeamEpisode, TeamStep
from rltool.envs.team_metrics import TeamReductions, add_team_means
from rltool.errors import RefusedEnvValue, UsageError
from rltool.metrics import Reduction
from rltool.spaces import ActionCodec, Layout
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
    waits: Array | None = None  # in a game of turns, those whose action was not played


def _mean_scores(scores: Array, took_part: Array) -> Array:
    return scores.sum(0) / took_part.sum(0).clip(1)


class TeamEnv(BatchedEnv):
    """A copy starts anew when all its agents have left. An absent agent's steps are not `valid`.

    `observation_space` and `action_space` are dicts by agent.
    """

    is_team = True
    observation: tuple[Observation, ...]
    first: list[Array]
    masked: list[bool]
    reductions: TeamReductions | None
    _saved: Sequence[str] = (*BatchedEnv._saved, "_state", "_scores", "_lengths", "_took_part")

    def __init__(
        self,
        observation_space: Spaces,
        action_space: Spaces,
        state_space: gymnasium.Space[Any] | None,
        num_envs: int,
        time_limit: int | None,
    ) -> None:
        super().__init__(observation_space, action_space, num_envs, time_limit)
        self.state_space = state_space
        self.groups = groups_of(observation_space, action_space)
        self.places = places_in(self.groups, num_envs)
        self._readers = [Reader(group.observations) for group in self.groups]
        self._state_reader: Reader | None = None
        self.masked = [False] * len(self.groups)
        self.gives_state = False  # for the owner to change, before `reset`

    # What an adapter writes

    @abstractmethod
    def _reset(self, seeds: list[int] | None) -> TeamObservation: ...

    @abstractmethod
    def _step(self, actions: Sequence[Array]) -> RawTeamStep: ...

    @abstractmethod
    def _attribute(self, name: str) -> Any: ...

    def attribute(self, name: str) -> Any:
        return self.state_space if name == "state_space" else self._attribute(name)

    # Its groups

    def use_actions(self, group: int, actions: ActionCodec) -> None:
        self.groups[group] = replace(self.groups[group], actions=actions)

    def by_group(self, value: Any) -> Sequence[Any]:
        return value

    def from_groups(self, items: Sequence[Any]) -> Any:
        return items

    def from_agents(self, items: dict[Any, Any]) -> Any:
        return items

    # Stepping

    def _start_episodes(self, seed: int | None, seeds: list[int] | None) -> None:
        space = self.state_space if self.gives_state else None
        self._state_layout = None if space is None else Layout.of(space, "state")
        self._state_reader = Reader(self._state_layout) if self._state_layout else None
        with self.snapshots.around_reset(seed), exits_refused("the env", self._when):
            observed = self._reset(seeds)
        self._check(observed)
        self.observation, self._state = observed.observation, observed.state
        nobody = like(np.zeros((len(self.places), self.num_envs), bool), self.observation[0][0])
        self._took_part, self._scores = nobody, copy_as(nobody, np.float64)
        self._lengths = copy_as(nobody[0], np.int64)
        self.first, self.done = self._split(~nobody), copy_as(nobody[0], bool)

    def step(self, action: Sequence[Array]) -> TeamStep:
        self._steps += 1
        with exits_refused("the env", self._when):
            raw = self._step(action)
        totals = (
            self._scores + raw.reward,
            self._took_part | raw.valid,
            self._lengths + raw.valid.any(0),
        )
        valid, scores, took_part, lengths = self._checked_on_cpu(raw, [raw.valid, *totals])

        state = self._state
        self.observation, self._state = raw.observed.observation, raw.observed.state
        self.first = self._split(raw.terminated | raw.truncated | ~raw.valid)
        done = np.zeros(self.num_envs, bool)
        done[list(raw.ended)] = True
        self.done = like(done, self._lengths)
        signals = map(self._split, (raw.reward, raw.terminated, raw.truncated, raw.valid))
        counts = [int(each.sum()) for each in self._split(valid)]
        parts = zip(raw.reached.observation, *signals, counts, strict=True)
        steps = [Step._make((*each, (), NOTHING)) for each in parts]
        if raw.waits is not None:
            pairs = zip(steps, self._split(raw.waits), strict=True)
            steps = [step._replace(extras={WAITS: waits}) for step, waits in pairs]
        episodes = []
        self._scores, self._took_part, self._lengths = totals
        if raw.ended:
            means = _mean_scores(scores, took_part)
            for index, numbers in raw.ended.items():
                columns = self.places, scores[:, index].tolist(), took_part[:, index]
                own = {name: score for name, score, was in zip(*columns, strict=True) if was}
                if self.reductions:
                    self.reductions.finish(index, numbers)
                self._add_means(numbers, list(own))
                episodes.append(
                    TeamEpisode(index, means.item(index), lengths.item(index), numbers, own)
                )
            self._scores, self._took_part, self._lengths = (each * ~self.done for each in totals)
        return TeamStep(steps, state, raw.reached.state, int(valid.any(0).sum()), episodes)

    @property
    def scores(self) -> Array:
        return _mean_scores(self._scores, self._took_part)

    def _checked_on_cpu(self, raw: RawTeamStep, arrays: list[Array]) -> list[np.ndarray]:
        """Checks the step, and brings those arrays along in the same wait for a GPU."""
        observations = [raw.reached] + [raw.observed] * (raw.observed is not raw.reached)
        if is_tensor(raw.reward):
            proofs = [raw.reward.isfinite().all()]
            for observed in observations:
                for reader, parts in zip(self._readers, observed.observation, strict=True):
                    proofs += reader.proofs(parts)
                proofs += self._state_reader.proofs(observed.state) if self._state_reader else []
            fetched = to_numpy_together(arrays + proofs)
            arrays, are_sound = fetched[: len(arrays)], fetched[len(arrays) :]
            if all(are_sound):
                return arrays
        for observed in observations:
            self._check(observed)
        if not all_finite(raw.reward):
            raise self._located(not_finite(raw.reward.reshape(-1), "the reward"), list(self.places))
        return arrays

    def _split(self, signal: Array) -> list[Array]:
        """From `[agents, num_envs]` to the rows of each group."""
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
            return RefusedEnvValue(
                f"There is NaN or an infinite value in {error.start} of {who} {self._when()}.",
                "The env must return finite numbers.",
            )
        return error.at(self._when(), who)

    # Metrics

    def _make_reductions(self, kinds: Mapping[str, Reduction]) -> TeamReductions:
        return TeamReductions(kinds, self.num_envs, self.places)

    def numbers_so_far(self, row: int) -> dict[str, float]:
        numbers, took_part = super().numbers_so_far(row), self._took_part[:, row].tolist()
        self._add_means(numbers, list(compress(self.places, took_part)))
        return numbers

    def _add_means(self, numbers: dict[str, float], agents: list[Any]) -> None:
        add_team_means(numbers, agents, self.reductions.of_agents() if self.reductions else [])

    # Snapshots

    def _form(self) -> str:
        extras = " with masks" * any(self.masked) + " with a state" * bool(self._state_reader)
        return f"{self.num_envs} x {describe_spaces(self.groups)}{extras}"

    def _read_snapshot(self, fields: tuple[Any, ...]) -> SavedEnv:
        """The first release's have no form, and hold the observation and the state as one."""
        if len(fields) == len(SavedEnv._fields):
            return SavedEnv(*fields)
        attributes, copies = fields
        attributes["observation"], attributes["_state"] = attributes.pop("_sight")
        return SavedEnv(self._form(), attributes, None, copies)
