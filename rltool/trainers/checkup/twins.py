"""Whether two copies of an env are the same task, and leave each other alone."""

from contextlib import suppress
from enum import Enum, auto
from math import inf
from typing import Any

from rltool.envs.trials.random_play import RandomPlayer
from rltool.seeding import global_streams_seeded

_STEPS_BETWEEN_RESETS = 37  # of the other copy: a prime, to fall inside the episodes of the first


class Mismatch(Enum):
    DISTURB = auto()  # one plays differently while the other is stepped
    DIFFER = auto()  # each by itself, they play differently from the same seed


def compare_copies(
    first: Any, second: Any, seed: int, steps: int, seconds: float = inf
) -> Mismatch | None:
    """Each of several plays has those `steps`, or as many as fit in `seconds` in the first one.

    A difference counts only if it comes again, and if the first copy by itself repeats its play.
    An error in that play is raised, and one in the others is a difference.
    """
    expected = _play(first, seed, steps, seconds=seconds)

    def is_alike(env: Any, beside: Any = None) -> bool:
        try:
            return _play(env, seed, len(expected), beside) == expected
        except Exception:
            return False

    for mismatch, trial in ((Mismatch.DISTURB, (first, second)), (Mismatch.DIFFER, (second,))):
        if not is_alike(*trial) and not is_alike(*trial):
            return mismatch if is_alike(first) and is_alike(first) else None
    return None


def _play(env: Any, seed: int, steps: int, beside: Any = None, seconds: float = inf) -> list[int]:
    """Copies may share the global streams, which does no harm. So each has its own here."""
    with global_streams_seeded(seed):
        env.reset(seed)
        player, other = RandomPlayer(env, seed), beside and RandomPlayer(beside, seed + 1)
        if not other:
            return player.run(steps, seconds)
        for step in range(steps):
            # An error of the other copy's may be its own, and proves nothing.
            with global_streams_seeded(step), suppress(Exception):
                if step % _STEPS_BETWEEN_RESETS == 0:
                    beside.reset(seed + 1 + step)
                other.step()
            player.step()
        return player.trace
