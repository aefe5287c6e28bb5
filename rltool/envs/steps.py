"""What a step of a batched env gives."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rltool.arrays import Array, Observation
from rltool.envs.infos import InfoEntry, Reading

Readings = Mapping[InfoEntry, Reading]
NOTHING: Mapping[Any, Any] = {}
WAITS = "waits"  # in a game of turns, the key of `Step.extras` that marks who was not to move


class Episode(NamedTuple):
    """An episode that has just ended, in one row of a batch."""

    row: int
    score: float  # the sum of the env's own rewards
    length: int
    numbers: dict[str, float]  # those in its last `info`, or as `reduce_metrics` has asked

    @property
    def scores(self) -> Mapping[Any, float]:
        """Each agent's own, in a team. It is no field, since users unpack the four above."""
        return NOTHING


class RawStep(NamedTuple):
    """What an adapter reports of one step. Nobody else holds or will change its arrays."""

    observation: Observation  # to act on next: the first of a new episode where one ended
    next_observation: Observation  # where the action really led
    reward: Array
    terminated: Array
    truncated: Array
    ended: Mapping[int, dict[str, float]]  # by row, the numbers in the last `info` of an episode
    idle_rows: Sequence[int] = ()  # those that spent this step on a reset
    stepped: Readings = NOTHING  # from the infos that belong to `next_observation`
    restarted: Readings = NOTHING  # from the infos of the resets, where this step made any


class Step(NamedTuple):
    """One transition of each row. Rows that are not `valid` made none, and count for nothing."""

    next_observation: Observation
    reward: Array
    terminated: Array
    truncated: Array
    valid: Array
    timesteps: int  # how many rows are valid
    episodes: Sequence[Episode]
    extras: Mapping[str, Array] = NOTHING  # what `SingleAgentEnv.watch` asked for

    @property
    def groups(self) -> Sequence["Step"]:
        """The step of each of the env's groups, as a `TeamStep` has them."""
        return (self,)


class TeamEpisode(NamedTuple):
    """One env's episode, which lasts until all its agents have left."""

    row: int  # the env
    score: float  # the mean of `scores`
    length: int
    numbers: dict[str, float]
    scores: dict[Any, float]  # of each agent that took part


class TeamStep(NamedTuple):
    """A `Step` for each group of agents, and what they have in common."""

    groups: list[Step]
    state: Observation
    next_state: Observation
    timesteps: int  # the envs that made a transition, however many agents each has
    episodes: Sequence[TeamEpisode]
