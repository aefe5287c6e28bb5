"""Takes an env's snapshots, and restores one unless that would do harm."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from rltool.envs.snapshots.beginnings import (
    Beginning,
    Differences,
    by_place,
    compare,
    names_of,
    reproducible_tables,
)
from rltool.envs.snapshots.layers import HarmfulRestore, NoSnapshot
from rltool.envs.snapshots.local_states import AttributeDigest, LocalStates, Place, Tables

RESTART = "The running episodes restart, because %s. All else is restored."

_log = logging.getLogger("rltool")
# How many envs of this process were built with each table. Through it, the evaluation env vouches
# for the table of a run that has one copy.
_envs_with_table: Counter[bytes] = Counter()


class Snapshots:
    """Of what `stateful` returns: the env or the list of copies that holds the state."""

    def __init__(self, stateful: Callable[[], Any]) -> None:
        self.is_on = True
        self._states = LocalStates(lambda: [stateful()])
        self._make_twin: Callable[[], Any] | None = None
        self._built: list[AttributeDigest] | None = None
        self._reset: list[AttributeDigest] | None = None
        self._beginning = Beginning()
        self._set_early: set[Place] = set()

    def configure(self, is_on: bool, make_twin: Callable[[], Any] | None) -> None:
        """For an env that has just been built. `make_twin` builds another like it."""
        self.is_on, self._make_twin = is_on, make_twin
        _envs_with_table.update({table for each in self._note_built() for table in each.tables})

    @contextmanager
    def around_setting(self) -> Iterator[None]:
        """What the run sets before the first reset is its state, which a fresh env will lack."""
        if self._reset is not None:
            yield
            return
        self._note_built()
        before = by_place(self._digests())
        yield
        after = by_place(self._digests())
        self._set_early |= {place for place in after if after[place] != before.get(place)}

    @contextmanager
    def around_reset(self, seed: int | None) -> Iterator[None]:
        self._note_built()
        yield
        if self._reset is None:
            self._reset = [each for each in self._digests() if each.place not in self._set_early]
            self._beginning.reset, self._beginning.seed = by_place(self._reset), seed

    def save(self) -> Any:
        """Plain values and bytes, or a NoSnapshot."""
        if not self.is_on:
            raise NoSnapshot("env.snapshots is false")
        known = reproducible_tables(self._built or [], self._reset or [], _envs_with_table)
        states, digests = self._save(known)
        now = by_place(digests).items()
        unchanged = {place for place, found in now if found == self._beginning.reset.get(place)}
        return {"states": states, "origin": dict(vars(self._beginning)), "unchanged": unchanged}

    def load(self, saved: Any) -> bool:
        """Whether it did. If not, it has logged why, and the env is as it was."""
        try:
            if not self.is_on:
                raise HarmfulRestore("env.snapshots is false")
            if isinstance(saved, dict):
                self._load(saved["states"], Beginning(**saved["origin"]), saved["unchanged"])
            else:  # the first release kept no beginning
                self._load(saved, None, set())
        except (HarmfulRestore, NoSnapshot) as reason:
            _log.warning(RESTART, reason)
            return False
        return True

    def _survey(self) -> list[AttributeDigest]:
        return self._states.survey()

    def _save(self, known: Tables) -> tuple[Any, list[AttributeDigest]]:
        (state,), digests = self._states.save(known)
        return state, digests

    def _prepare(self, states: Any) -> None:
        self._states.prepare([states])

    def _commit(self, states: Any) -> None:
        self._states.commit()

    def _load(self, states: Any, beginning: Beginning | None, unchanged: set[Place]) -> None:
        self._prepare(states)
        if beginning is not None:
            differences = compare(
                beginning, unchanged, self._beginning, self._twins(beginning.seed)
            )
            if differences.edited:
                raise HarmfulRestore(
                    f"{names_of(differences.edited)} changed since the checkpoint, and training "
                    "goes on with the new value"
                )
            self._tell_of(differences)
            self._beginning = beginning  # the env is the run's own again
        self._commit(states)

    def _tell_of(self, differences: Differences) -> None:
        with_paths = {each.place for each in self._built or () if each.has_path}
        if doubtful := differences.unexplained + [x for x in differences.drawn if x in with_paths]:
            _log.warning(
                "The snapshot overrides %s, where a fresh env has another value or path. If the "
                "new one should count, resume with env.snapshots=false.",
                names_of(doubtful),
            )
        if drawn := [place for place in differences.drawn if place not in with_paths]:
            _log.warning(
                "Each copy of the env is built with its own %s. Training goes on with the saved "
                "values, and evaluation has new ones. If you changed data that they come from, "
                "resume with env.snapshots=false.",
                names_of(drawn),
                extra={"is_exact": True},
            )

    def _twins(self, seed: int | None) -> Callable[[], Iterator[Beginning]]:
        """Each is built only when it is asked for, and only once."""
        beginnings: list[Beginning] = []

        def each() -> Iterator[Beginning]:
            yield from beginnings
            with suppress(Exception):  # an env that allows no further copy gives no evidence
                while self._make_twin:
                    with self._make_twin() as twin:
                        twin.reset(seed)
                    beginnings.append(twin.snapshots._beginning)
                    yield beginnings[-1]

        return each

    def _note_built(self) -> list[AttributeDigest]:
        if self._built is None:
            self._built = self._digests()
            self._beginning.built = by_place(self._built)
        return self._built

    def _digests(self) -> list[AttributeDigest]:
        try:
            return self._survey() if self.is_on else []
        except NoSnapshot:
            return []
