"""`env.opponent=self`: the learner plays its latest policy, and a pool of its earlier ones."""

import copy
from typing import Any

import numpy as np

from rltool.envs.games.batch import Games
from rltool.envs.games.opponents import SELF
from rltool.envs.games.table import Table
from rltool.errors import UsageError
from rltool.policy.opponents import Mover, PolicyOpponent, seat_stored_opponent
from rltool.trainers.hooks import Hook
from rltool.trainers.training import Training

_USUAL_POOL_SIZE, _USUAL_LATEST_SHARE, _ADDITIONS_IN_A_RUN = 10, 0.5, 20
_FIRST_RATING, _RATING_PER_GAME = 1200.0, 4.0


def opponent_hooks(training: Training) -> list[Hook]:
    """Seats the opponent of a game, if it needs a network."""
    seat_stored_opponent(env := training.env)
    if not isinstance(env, Games) or env.settings.opponent != SELF:
        return []
    if len(training.agents) > 1:
        raise UsageError("env.opponent=self is for a run of one agent. Name a fixed opponent.")
    env.opponent = self_play = SelfPlay(training, env.settings)
    return [self_play]


class SelfPlay(PolicyOpponent, Hook):
    """The first mover is the learner itself. A full pool overwrites its oldest member.

    A member keeps the Elo rating that the learner had when it was copied.
    """

    def __init__(self, training: Training, settings: Any) -> None:
        agent = training.agents[0]
        super().__init__([Mover(agent.policy, agent.backend)])
        self._backend, self._size = agent.backend, settings.pool_size or _USUAL_POOL_SIZE
        share = settings.latest_share
        self._latest_share = _USUAL_LATEST_SHARE if share is None else share
        self._interval = training.interval(settings.pool_interval, _ADDITIONS_IN_A_RUN)
        self._ratings, self._added = [_FIRST_RATING], 0
        self._add()

    def choose(self, generator: np.random.Generator) -> int:
        if generator.random() < self._latest_share:
            return 0
        return int(generator.integers(1, len(self.movers)))

    def finish(self, table: Table) -> None:
        if member := self.chosen_at(table):
            expected = 1 / (1 + 10 ** ((self._ratings[member] - self._ratings[0]) / 400))
            self._ratings[0] += _RATING_PER_GAME * (table.points - expected)

    def after_learning(self, training: Training) -> None:
        training.log({"self_play/elo": self._ratings[0]})
        if self._interval.due(training.position):
            self._add()

    def _add(self) -> None:
        place, self._added = 1 + self._added % self._size, self._added + 1
        self._put(place, self.movers[0].policy.state_dict())
        self._ratings[place : place + 1] = self._ratings[:1]

    def _put(self, place: int, weights: dict[str, Any]) -> None:
        if place == len(self.movers):
            self.movers.append(Mover(copy.deepcopy(self.movers[0].policy), self._backend))
        self.movers[place].policy.load_state_dict(weights)

    def state_dict(self) -> dict[str, Any]:
        return {
            "pool": [each.policy.state_dict() for each in self.movers[1:]],
            "ratings": list(self._ratings),
            "added": self._added,
            "interval": self._interval.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for place, weights in enumerate(state["pool"], 1):
            self._put(place, weights)
        self._ratings, self._added = list(state["ratings"]), state["added"]
        self._interval.load_state_dict(state["interval"])
