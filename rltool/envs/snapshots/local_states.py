"""Surveys, saves and loads the envs of one process."""

import copy
import io
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from rltool.envs.snapshots.fingerprints import Fingerprints, Table
from rltool.envs.snapshots.first_release import with_own_handles
from rltool.envs.snapshots.handles import exists
from rltool.envs.snapshots.layers import (
    HarmfulRestore,
    NoSnapshot,
    attributes_in,
    check_keeps_state,
    outline,
    set_state,
    state_of,
    stateful_layers,
)
from rltool.envs.snapshots.physics import physical_state, physics_of, set_physical_state
from rltool.envs.snapshots.pickling import (
    FingerprintsByAttribute,
    Loader,
    TableKey,
    Writer,
    tables_in,
)
from rltool.errors import UsageError

# Alike in every copy: a layer's class, its depth, which tells equal wrappers apart, and a name.
Place = tuple[str, int, str]
Tables = set[tuple[Place, bytes]]  # each with its digest

# A table this small may be a board that is yet to be played on. The env that leaves it out of a
# snapshot keeps a spare in memory, so that it can be restored itself after playing on.
_SPARE_BYTES, _SPARE_PARTS = 2**22, 100


class AttributeDigest(NamedTuple):
    """What is remembered of one attribute of one copy."""

    place: Place
    digest: bytes
    tables: frozenset[bytes]
    has_path: bool


class LocalStates:
    """Each of the `units`, an env or a list of them, becomes one pickle.

    Loading has two halves, so that no copy changes unless those of all processes can.
    """

    def __init__(self, units: Callable[[], Sequence[Any]]) -> None:
        self._units = units
        self._prepared: list[tuple[_EnvState, Any, Any, list[tuple[Any, int]]]] = []
        self._spares: dict[int, dict[TableKey, Table]] = defaultdict(dict)  # of each unit
        self._kept_alive: list[Any] = []  # objects that may close a shared file as they go

    def survey(self) -> list[AttributeDigest]:
        return [each for unit in self._look() for each in unit.digests()]

    def save(self, known: Tables) -> tuple[list[bytes], list[AttributeDigest]]:
        """Leaves out the tables that are `known`. A survey comes with it."""
        units = self._look()
        return [unit.save(known) for unit in units], [x for unit in units for x in unit.digests()]

    def prepare(self, states: Sequence[bytes]) -> None:
        self._prepared = []
        for unit, data in zip(self._look(), states, strict=True):
            self._prepared.append((unit, *self._unpickle(unit, io.BytesIO(data))))

    def commit(self) -> None:
        for unit, states, physical_states, positions in self._prepared:
            for layer, state in zip(unit.layers, states, strict=True):
                set_state(layer, state)
            for part, state in zip(unit.physics, physical_states, strict=True):
                set_physical_state(part, state)
            for file, position in positions:
                file.seek(position)
        self._prepared = []

    def _look(self) -> list["_EnvState"]:
        units = [_EnvState(each, self._spares[index]) for index, each in enumerate(self._units())]
        fingerprints = Fingerprints([thing for unit in units for thing in unit.live])
        for unit in units:
            for number, state in enumerate(unit.states):
                for name, value in attributes_in(state).items():
                    unit.fingerprints[number, name] = fingerprints.of(value)
        return units

    def _unpickle(
        self, unit: "_EnvState", file: io.BytesIO
    ) -> tuple[Any, Any, list[tuple[Any, int]]]:
        head = pickle.load(file)
        is_of_first_release = isinstance(head, str)
        saved, paths = (head, ()) if is_of_first_release else head
        if saved != (own := outline(unit.layers)):
            # The first release left the limit to an env that had a `_max_episode_steps` of its own.
            if is_of_first_release and saved == own.replace("TimeLimit > ", ""):
                raise HarmfulRestore("the env was saved without its time limit")
            raise UsageError(f"The saved state is that of {saved}, and the env is {own}.")
        for path in paths:
            if not exists(path):
                raise HarmfulRestore(f"{path}, which the env was using, is gone")
        loader = Loader(file, unit.live, unit.fingerprints, unit.copy_of(unit.spares))
        try:
            states, physical_states = loader.load()
        except (ImportError, AttributeError) as error:
            raise UsageError(
                f"The env's code has changed since its state was saved: {error}\n"
                "env.snapshots=false goes on without that state."
            ) from None
        if is_of_first_release:
            states = with_own_handles(states, unit.states, loader.positions, set())
        if any(found.files for found in unit.fingerprints.values()):
            self._kept_alive += unit.states, states
        return states, physical_states, loader.positions


class _EnvState:
    """One unit as it is at this moment. Its `live` objects are loaded in place, never pickled."""

    def __init__(self, env: Any, spares: dict[TableKey, Table]) -> None:
        self.spares = spares
        self.layers = list(stateful_layers(env))
        for layer in self.layers:
            check_keeps_state(layer)
        self.physics = list(physics_of(self.layers))
        self.live = self.layers + self.physics
        self.fingerprints: FingerprintsByAttribute = {}
        self._depths = [len(list(stateful_layers(layer))) for layer in self.layers]
        try:
            self.states = list(map(state_of, self.layers))
        except Exception as error:  # a user's own __getstate__ may raise anything
            raise self._cannot_pickle(error) from None

    def place(self, number: int, name: str) -> Place:
        return type(self.layers[number]).__name__, self._depths[number], name

    def digests(self) -> Iterator[AttributeDigest]:
        for attribute, found in self.fingerprints.items():
            tables = frozenset(table.digest for table in found.tables)
            yield AttributeDigest(self.place(*attribute), found.digest, tables, found.has_path)

    def save(self, known: Tables) -> bytes:
        tables = {
            key: table
            for key, table in tables_in(self.fingerprints)
            if (self.place(*key[0]), table.digest) in known
        }
        self._keep_spares(tables)
        writer = Writer(file := io.BytesIO(), self.live, self.fingerprints, tables)
        try:
            writer.dump((self.states, list(map(physical_state, self.physics))))
        except NoSnapshot:
            raise
        except Exception as error:  # what cannot be pickled may raise anything
            raise self._cannot_pickle(error) from None
        return pickle.dumps((outline(self.layers), sorted(writer.paths))) + file.getvalue()

    def copy_of(self, tables: dict[TableKey, Table]) -> dict[TableKey, Table]:
        return copy.deepcopy(tables, {id(thing): thing for thing in self.live})

    def _keep_spares(self, tables: dict[TableKey, Table]) -> None:
        small = {
            key: table
            for key, table in tables.items()
            if table.size <= _SPARE_BYTES and len(table.parts) <= _SPARE_PARTS
        }
        with suppress(Exception):  # a user's object may refuse to be copied
            if small.keys() - self.spares.keys():
                self.spares |= self.copy_of(small)

    def _cannot_pickle(self, error: Exception) -> NoSnapshot:
        return NoSnapshot(f"{type(self.layers[-1]).__name__} cannot be pickled ({error})")
