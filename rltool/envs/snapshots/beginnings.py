"""How an env's copies began, and what it means where a fresh env begins otherwise.

A value that all copies agree on comes from the user's code or data. One that differs among them
was drawn, as a layout is from an unseeded generator, and belongs to the run.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from rltool.envs.snapshots.local_states import AttributeDigest, Place, Tables

Digests = dict[Place, list[bytes]]  # of each copy

WITNESSES = 8  # so many copies seldom draw the same by chance
_WITNESSES_OF_A_RESET = 4  # which may pick one of a few tables


def by_place(digests: Iterable[AttributeDigest]) -> Digests:
    grouped = defaultdict(list)
    for each in digests:
        grouped[each.place].append(each.digest)
    return dict(grouped)


def tables_of_all_copies(digests: list[AttributeDigest]) -> dict[tuple[Place, bytes], int]:
    """Those that every copy has, with the number of copies."""
    copies = Counter(each.place for each in digests)
    counts = Counter((each.place, digest) for each in digests for digest in each.tables)
    return {table: count for table, count in counts.items() if count == copies[table[0]]}


def reproducible_tables(
    built: list[AttributeDigest], reset: list[AttributeDigest], elsewhere: Counter[bytes]
) -> Tables:
    """Those that a fresh env will have too. `elsewhere` counts the envs built with each."""
    from_start = tables_of_all_copies(built)
    return {
        table
        for table, copies in tables_of_all_copies(reset).items()
        if copies >= _WITNESSES_OF_A_RESET
        or (table in from_start and max(copies, elsewhere[table[1]]) > 1)
    }


@dataclass
class Beginning:
    """The attributes as built, and after the first reset, where many an env loads its data."""

    built: Digests = field(default_factory=dict)
    reset: Digests = field(default_factory=dict)
    seed: int | None = None


class Differences(NamedTuple):
    edited: list[Place]  # by the user, since the checkpoint
    drawn: list[Place]  # anew for each copy
    unexplained: list[Place]  # there is one copy, and no other to compare it with


def compare(
    saved: Beginning,
    unchanged: set[Place],
    fresh: Beginning,
    twins: Callable[[], Iterator[Beginning]],
) -> Differences:
    """Explains each attribute with which a fresh env begins otherwise than the saved one did.

    `unchanged` has those that the saved env left alone after its first reset. `twins` builds
    further fresh envs, to tell an edit, on which they agree, from a random draw.
    """
    found = Differences([], [], [])
    for place, before in saved.reset.items():
        if fresh.reset.get(place, before) == before:
            continue
        built = saved.built.get(place)
        if built is not None and fresh.built.get(place, built) != built:
            stage = "built"
        elif place in unchanged and saved.seed is not None and saved.seed == fresh.seed:
            stage = "reset"
        else:
            continue
        old, new = getattr(saved, stage)[place], list(getattr(fresh, stage)[place])
        others = twins()
        while _agree(old) and _agree(new) and len(new) < WITNESSES and (twin := next(others, None)):
            new += getattr(twin, stage).get(place, [b""])
        if _agree(old) and _agree(new) and len(new) > 1:
            found.edited.append(place)
        elif stage == "built":  # what a reset draws is plain state
            (found.unexplained if len(new) == 1 else found.drawn).append(place)
    return found


def names_of(places: list[Place]) -> str:
    names = list(dict.fromkeys(f"{kind}.{name}" for kind, _, name in places))
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if names[4:] else "")


def _agree(digests: list[bytes]) -> bool:
    return len(set(digests)) == 1
