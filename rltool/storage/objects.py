"""Python objects in a config, which stays plain data by holding a reference to each.

A reference, `python#DIGEST:Name`, stands where `file.py:Name` would. Its digest is of the object's
content, so runs on other data have other settings. A run keeps a pickle of each in `objects/`.
"""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from rltool.errors import UsageError
from rltool.storage.digests import can_be_imported, digest_of
from rltool.storage.kept_objects import PROCESS, KeptObject, keep, read_kept

# With u- it is unique to one process, since some of the object's content is hidden.
_REFERENCE = re.compile(r"python#(?P<unique>u-)?[0-9a-f]+:(?P<name>[\w.-]+)")

_held: dict[str, Any] = {}
_modules: dict[str, list[str]] = {}
_places: dict[str, int] = {}
_kept: dict[str, KeptObject] = {}
_held_in_scope: ContextVar[list[str] | None] = ContextVar("held_in_scope", default=None)


class Given:
    """Gives a value, so that a config can name the value as it names a function."""

    def __init__(self, value: Any) -> None:
        self.value, self.__qualname__ = value, type(value).__name__

    def __call__(self) -> Any:
        return self.value


def is_reference(name: object) -> bool:
    return isinstance(name, str) and _REFERENCE.fullmatch(name) is not None


def may_be_the_same(saved: str, given: str) -> bool:
    """For two references. Objects that hide their content have only their names to go by."""
    old, new = _REFERENCE.fullmatch(saved), _REFERENCE.fullmatch(given)
    assert old and new
    return saved == given or bool(old["unique"] and new["unique"] and old["name"] == new["name"])


def reference_to(target: Callable[..., Any], name: str, place: int = 0) -> str:
    """Holds `target` for `resolve`. `place` tells apart equal objects that are to stay two."""
    digest = digest_of((target, place))
    text = digest.text if digest.is_whole else digest_of((digest.text, PROCESS)).text
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", name)
    reference = f"python#{'' if digest.is_whole else 'u-'}{text[:12]}:{name}"
    _held[reference], _modules[reference], _places[reference] = target, digest.modules, place
    if (scope := _held_in_scope.get()) is not None:
        scope.append(reference)
    return reference


def needs_reference(code: Any) -> bool:
    """For code that comes up as a run is built, such as the model that an agent defaults to.

    Outside `holding`, no run may be there to keep it, so a script's own code goes by its file.
    """
    if can_be_imported(code):
        return False
    is_in_a_script = code.__module__ == "__main__" and hasattr(sys.modules["__main__"], "__file__")
    return not is_in_a_script or "<" in code.__qualname__ or _held_in_scope.get() is not None


def resolve(reference: str) -> Any:
    """The object that was given in this process, or else the one that a run has kept."""
    if reference not in _held:
        if reference not in _kept:
            raise UsageError(
                f"{reference.rpartition(':')[2]} was given from Python, and only its run's folder "
                "has it, in objects/.\nOpen the checkpoint where it lies in that folder. Or give "
                "an env again as env=, and a network to rltool.load_policy as network=."
            )
        return _kept[reference].load()
    return _held[reference]


@contextmanager
def holding() -> Iterator[None]:
    """Objects that are given in this scope are let go after it, unless a run has no other copy."""
    token = _held_in_scope.set(references := list[str]())
    try:
        yield
    finally:
        _held_in_scope.reset(token)
        for reference in references:
            if reference not in _kept or not _kept[reference].why_not:
                _held.pop(reference, None)


def references_in(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each with the key under which a user would give its object."""
    if is_reference(value):
        yield value, key.removesuffix("._target_").removesuffix(".id")
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from references_in(item, f"{key}.{name}" if key else str(name))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from references_in(item, key)


def save_objects(config: Mapping[str, Any], run_dir: Path) -> None:
    """Keeps in the run's folder those that the config refers to, where they are not there yet."""
    there = read_kept(run_dir, trust=False)
    for reference, key in references_in(config):
        if reference not in there:
            _kept[reference] = keep(resolve(reference), reference, key, run_dir)


def look_in(run_dir: Path, trust: bool = False) -> None:
    """Lets `resolve` find the objects of that run. Without `trust`, only those that are signed."""
    for reference, kept in read_kept(run_dir, trust).items():
        if not (reference in _kept and _kept[reference].is_loaded):
            _kept[reference] = kept
        if kept.why_not and reference in _held and _has_changed(reference):
            del _held[reference]


def _has_changed(reference: str) -> bool:
    digest = reference.removeprefix("python#").partition(":")[0]
    content = _held[reference], _places.get(reference, 0)
    return not digest.startswith("u-") and digest != digest_of(content).text[:12]


def modules_used_by(reference: str) -> list[str]:
    """Those that the object's code comes from, but for a script or notebook itself."""
    return _modules.get(reference) or digest_of(resolve(reference)).modules


def why_not_kept(config: Mapping[str, Any]) -> dict[str, str]:
    """By key, the reason for each of a run's objects that its folder lacks."""
    found = ((key, _kept.get(reference)) for reference, key in references_in(config))
    return {key: kept.why_not for key, kept in found if kept and kept.why_not}


class Carried:
    """Takes the objects that some settings refer to along, when it is pickled for a worker."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._references = [reference for reference, _ in references_in(settings)]

    def __getstate__(self) -> tuple[dict[str, Any]]:
        return ({reference: resolve(reference) for reference in self._references},)

    def __setstate__(self, state: tuple[dict[str, Any]]) -> None:
        self._references = list(state[0])
        _held.update(state[0])
