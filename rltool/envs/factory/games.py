"""Seats the learner and its opponent at copies of a PettingZoo game."""

from collections.abc import Callable, Sequence
from typing import Any

from gymnasium.wrappers import TimeLimit

from rltool.envs.adapters.pettingzoo import is_converted_from_turns
from rltool.envs.adapters.resets import with_usual_reset
from rltool.envs.factory.settings import EnvSettings
from rltool.envs.games.batch import Games
from rltool.envs.games.opponents import SELF, Opponent, RuleOpponent, is_stored
from rltool.envs.games.seats import Seat
from rltool.envs.rules import RANDOM
from rltool.envs.tasks.wrappers import TeamTaskWrapper
from rltool.errors import UsageError, suggest

Wrap = Callable[[Any, EnvSettings], Any]
_OF_A_VIEW = ("wrappers", "ignore_keys")


def make_games(copies: Sequence[Any], settings: EnvSettings, wrap: Wrap) -> Games:
    """`wrap` puts an env into the wrappers that some settings name."""
    games = [each.aec_env if is_converted_from_turns(each) else each for each in copies]
    if names := settings.task_attributes():
        games = [TeamTaskWrapper(each, names) for each in games]
    seats = _seats(games[0], settings)
    opposing = [each for each in games[0].possible_agents if [each] != seats]

    def view(game: Any) -> Any:
        seat, limit = Seat(game, seats[0]), settings.max_episode_steps
        return with_usual_reset(wrap(TimeLimit(seat, limit) if limit else seat, settings))

    opponent, dress = _opponent(settings, wrap)
    others = [{player: dress(Seat(game, player)) for player in opposing} for game in games]
    return Games(games, seats, [*map(view, games)], others, opponent, settings)


def _seats(game: Any, settings: EnvSettings) -> list[Any]:
    players = {str(each): each for each in game.possible_agents}
    if len(players) < 2:
        raise UsageError(f"env.opponent needs a game of two players or more, not {[*players]}.")
    if settings.seat is not None and str(settings.seat) not in players:
        hint = suggest(str(settings.seat), players)
        raise UsageError(f"env.seat takes one of {', '.join(players)}. {hint}".strip())
    first, *rest = [(game.observation_space(x), game.action_space(x)) for x in players.values()]
    if any(each != first for each in rest):
        problem = f"The players of {settings.id} differ in their spaces, so no policy can play all."
        if settings.opponent == SELF:
            raise UsageError(
                f"{problem}\nUse agent=ippo, or choose one side, as in "
                f"env.seat={next(iter(players))} env.opponent=random"
            )
        if settings.seat is None:
            raise UsageError(f"{problem}\nChoose one, as in env.seat={next(iter(players))}")
    return [*players.values()] if settings.seat is None else [players[str(settings.seat)]]


def _opponent(settings: EnvSettings, wrap: Wrap) -> tuple[Opponent | None, Callable[[Seat], Any]]:
    """A policy sees the game through the wrappers that it was trained with, and a rule as it is."""
    name = str(settings.opponent)
    if name == SELF:
        return None, lambda seat: with_usual_reset(wrap(seat, settings))
    if not is_stored(name):
        return Opponent() if name == RANDOM else RuleOpponent(name), lambda seat: seat
    from rltool.storage.checkpoints import Checkpoint  # it imports torch

    try:
        checkpoint = Checkpoint.open(name)
    except UsageError as error:
        raise UsageError(
            f"{error}\nenv.opponent takes self, random, file.py:function, a run or a checkpoint."
        ) from None
    trained_on = checkpoint.description.get("env") or {}
    own = {key: trained_on[key] for key in _OF_A_VIEW if key in trained_on}

    def dress(seat: Seat) -> Any:
        with checkpoint.building():
            return with_usual_reset(wrap(seat, EnvSettings.of({"id": settings.id, **own})))

    return None, dress
