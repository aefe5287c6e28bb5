"""Who plays the learner's opponents. Those with a network are in `rltool.policy`."""

import pprint
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rltool.envs.file_targets import find_file_target
from rltool.envs.games.table import Table
from rltool.envs.groups import Group
from rltool.envs.rules import RANDOM, names_a_checkpoint, optional_arguments_of, own_rule
from rltool.errors import UsageError
from rltool.spaces.refusals import shown
from rltool.spaces.verbatim import BadAction, VerbatimActions
from rltool.storage import locate, split_file_target
from rltool.storage.imports import with_absolute_file

SELF = "self"
_LONGEST_POSITION = 1000  # characters


def is_stored(opponent: str | None) -> bool:
    """Whether a value of `env.opponent` is a run or a checkpoint."""
    return opponent not in (None, SELF) and names_a_checkpoint(str(opponent), "env.opponent")


def canonical_opponent(opponent: str) -> str:
    """With its file by its absolute path, so that a run finds it from any folder."""
    if split_file_target(opponent):
        if not Path(opponent).is_absolute():  # A saved one may be gone, and not be needed.
            find_file_target(opponent, "env.opponent")
        return with_absolute_file(opponent)
    return str(Path(opponent).expanduser().absolute()) if is_stored(opponent) else opponent


class Turn(NamedTuple):
    table: Table
    player: Any
    observation: Any
    legal: np.ndarray | None

    @property
    def is_first(self) -> bool:
        return self.player not in self.table.has_moved


class Opponent:
    """It moves at random, unless a subclass knows better."""

    def begin(self, table: Table, generator: np.random.Generator) -> None:
        """A game starts."""

    def moves(self, turns: list[Turn], group: Group, generator: np.random.Generator) -> list[Any]:
        """An action for each turn. Their players are all of that group."""
        if unbounded := group.actions.unbounded:
            raise UsageError(
                f"A {RANDOM} opponent draws from between an action's bounds, and {unbounded[0]} "
                "lacks some. Give the game's action space bounds."
            )
        actions = group.actions.random(generator, len(turns), legal_moves(turns, group))
        return list(group.actions.decode_rows(actions))

    def finish(self, table: Table) -> None:
        """The learner's game has ended."""


def legal_moves(turns: list[Turn], group: Group) -> np.ndarray | None:
    if all(turn.legal is None for turn in turns):
        return None
    anything = np.ones(sum(group.actions.counts), bool)
    return np.array([anything if turn.legal is None else turn.legal for turn in turns])


class RuleOpponent(Opponent):
    def __init__(self, target: str) -> None:
        find_file_target(target, "env.opponent")  # for its refusal, which names the setting
        self._rule, self._name = locate(target), target.rpartition(":")[2]
        self._wanted = optional_arguments_of(own_rule(self._rule, self._name, True), self._name)
        self._checks: dict[Any, VerbatimActions] = {}

    def moves(self, turns: list[Turn], group: Group, generator: np.random.Generator) -> list[Any]:
        if (check := self._checks.get(group.members[0])) is None:
            check = self._checks[group.members[0]] = VerbatimActions(group.actions.layout)
        return list(check.decode_rows(np.array([self._ask(turn, check) for turn in turns])))

    def _ask(self, turn: Turn, check: VerbatimActions) -> np.ndarray:
        rule = self._rule_for(turn)
        mask = None if turn.legal is None else turn.legal.copy()  # The rule may write into it.
        known = {"agent": turn.player, "action_mask": mask}
        try:
            action = rule(turn.observation, **{key: known[key] for key in self._wanted})
        except Exception as error:
            error.add_note(f"Raised by the opponent {self._name}.\n{_position(turn)}")
            raise
        try:
            return check.encode(action, turn.legal)
        except BadAction as error:
            raise UsageError(
                f"The opponent {self._name} returned {shown(action)}. {error}\n{_position(turn)}"
            ) from None

    def _rule_for(self, turn: Turn) -> Any:
        """One with a state is kept at the table, and so is saved with the game."""
        notes = turn.table.notes
        if (rule := notes.get(turn.player)) is None:
            rule = own_rule(self._rule, self._name, True)
        if rule is not self._rule:
            notes[turn.player] = rule
            if turn.is_first and hasattr(rule, "reset"):
                rule.reset()
        return rule


def _position(turn: Turn) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: plain(each) for key, each in value.items()}
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else value

    moves = ", ".join(f"{player}: {plain(move)}" for player, move in turn.table.moves)
    seen = pprint.pformat(plain(turn.observation), compact=True)
    seen = textwrap.shorten(seen, _LONGEST_POSITION, placeholder=" ...")
    return f"It was {turn.player}, and saw {seen}.\nThe latest moves were {moves or 'none'}."
