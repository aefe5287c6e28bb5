"""Takes an env's snapshots, and restores one unless that would do harm."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from rltool.envs.snapshots.holder import Holder, Mark, Place, Tables
from rltool.envs.snapshots.layers import NoSnapshot, Unfit
from rltool.envs.snapshots.origins import (
    Differences,
    Origin,
    compare,
    digests_in,
    name_all,
    reproducible_tables,
)

RESTART = "The running episodes restart, because %s. All else is restored."

_log = logging.getLogger("rltool")
# How many envs of this process were built with each table. Through it, the evaluation env vouches
# for the table of a run that has one copy.
_envs_with_table: Counter[bytes] = Counter()


class Snapshots:
    """Of what `stateful` returns: the env or the list of copies that holds the state."""

    def __init__(self, stateful: Callable[[], Any]) -> None:
        self.is_on = True
        self._holder = Holder(lambda: [stateful()])
        self._make_twin: Callable[[], Any] | None = None
        self._built: list[Mark] | None = None
        self._reset: list[Mark] | None = None
        self._origin = Origin()

    def configure(self, is_on: bool, make_twin: Callable[[], Any] | None) -> None:
        """For an env that has just been built. `make_twin` builds another like it."""
        self.is_on, self._make_twin = is_on, make_twin
        _envs_with_table.update({table for mark in self._note_built() for table in mark.tables})

    @contextmanager
    def around_reset(self, seed: int | None) -> Iterator[None]:
        self._note_built()
        yield
        if self._reset is None:
            self._reset = self._marks()
            self._origin.reset, self._origin.seed = digests_in(self._reset), seed

    def save(self) -> Any:
        """Plain values and bytes, or a NoSnapshot."""
        if not self.is_on:
            raise NoSnapshot("env.snapshots is false")
        known = reproducible_tables(self._built or [], self._reset or [], _envs_with_table)
        states, marks = self._save(known)
        now = digests_in(marks).items()
        unchanged = {place for place, digests in now if digests == self._origin.reset.get(place)}
        return {"states": states, "origin": dict(vars(self._origin)), "unchanged": unchanged}

    def load(self, saved: Any) -> bool:
        """Whether it did. If not, it has logged why, and the env is as it was."""
        try:
            if not self.is_on:
                raise Unfit("env.snapshots is false")
            if isinstance(saved, dict):
                self._load(saved["states"], Origin(**saved["origin"]), saved["unchanged"])
            else:  # the first release kept no origin
                self._load(saved, None, set())
        except (Unfit, NoSnapshot) as reason:
            _log.warning(RESTART, reason)
            return False
        return True

    def _survey(self) -> list[Mark]:
        return self._holder.survey()

    def _save(self, known: Tables) -> tuple[Any, list[Mark]]:
        (state,), marks = self._holder.save(known)
        return state, marks

    def _prepare(self, states: Any) -> None:
        self._holder.prepare([states])

    def _commit(self, states: Any) -> None:
        self._holder.commit()

    def _load(self, states: Any, origin: Origin | None, unchanged: set[Place]) -> None:
        self._prepare(states)
        if origin is not None:
            differences = compare(origin, unchanged, self._origin, self._twins(origin.seed))
            if differences.edited:
                raise Unfit(
                    f"{name_all(differences.edited)} changed since the checkpoint, and training "
                    "goes on with the new value"
                )
            self._tell_of(differences)
            self._origin = origin  # the env is the run's own again
        self._commit(states)

    def _tell_of(self, differences: Differences) -> None:
        with_paths = {mark.place for mark in self._built or () if mark.has_path}
        if doubtful := differences.unexplained + [x for x in differences.drawn if x in with_paths]:
            _log.warning(
                "The snapshot overrides %s, where a fresh env has another value or path. If the "
                "new one should count, resume with env.snapshots=false.",
                name_all(doubtful),
            )
        if drawn := [place for place in differences.drawn if place not in with_paths]:
            _log.warning(
                "Each copy of the env is built with its own %s. Training goes on with the saved "
                "values, and evaluation has new ones. If you changed data that they come from, "
                "resume with env.snapshots=false.",
                name_all(drawn),
                extra={"is_exact": True},
            )

    def _twins(self, seed: int | None) -> Callable[[], Iterator[Origin]]:
        """Each is built only when it is asked for, and only once."""
        origins: list[Origin] = []

        def each() -> Iterator[Origin]:
            yield from origins
            with suppress(Exception):  # an env that allows no further copy gives no evidence
                while self._make_twin:
                    with self._make_twin() as twin:
                        twin.reset(seed)
                    origins.append(twin.snapshots._origin)
                    yield origins[-1]

        return each

    def _note_built(self) -> list[Mark]:
        if self._built is None:
            self._built = self._marks()
            self._origin.built = digests_in(self._built)
        return self._built

    def _marks(self) -> list[Mark]:
        try:
            return self._survey() if self.is_on else []
        except NoSnapshot:
            return []
