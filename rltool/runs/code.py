"""A run's record of the user's code: hashes in code.json, and copies that nothing ever imports."""

import json
import logging
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from rltool.storage import write_atomically, write_json
from rltool.storage.sources import Source, loaded_sources, read_source

RECORD, COPIES = "code.json", "saved_code"
MAX_COPIED_BYTES = 16 * 2**20  # of one version
_MOST_NAMED = 5


@dataclass(frozen=True)
class _File:
    sha256: str
    path: str
    copied_bytes: int | None


@dataclass(frozen=True)
class _Version:
    timesteps: int  # from which on it was used
    working_directory: str
    files: dict[str, _File]


def record_code(run_dir: Path, sources: Mapping[str, Source], since: int) -> None:
    """Adds what is new. If a file differs from its record, a version starts at `since` steps."""
    versions = _read(run_dir)
    known = {name: file for version in versions for name, file in version.files.items()}
    is_edited = any(known[name].sha256 != sources[name].digest for name in sources.keys() & known)
    if not is_edited and sources.keys() <= (versions[-1].files.keys() if versions else set()):
        return
    if is_edited or not versions:
        versions.append(_Version(since, str(Path.cwd()), {}))
    files = versions[-1].files
    room = MAX_COPIED_BYTES - sum(file.copied_bytes or 0 for file in files.values())
    for name, source in sources.items():
        if name in files:
            continue
        size = None
        if source.content is not None and len(source.content) <= room:
            with write_atomically(run_dir / COPIES / str(len(versions)) / name) as scratch:
                size = scratch.write_bytes(source.content)
            room -= size
        elif source.is_stale:
            logging.getLogger("rltool").warning(
                "%s was edited after Python imported it, so this run uses the older code and has "
                "no copy of it. Restart Python to use the edit.",
                source.path,
            )
        files[name] = _File(source.digest, str(source.path), size)
    write_json(run_dir / RECORD, {"versions": [asdict(version) for version in versions]})


def code_hashes(run_dir: str | Path) -> dict[str, str]:
    """By file name. A file that trained in several versions has their hashes joined."""
    versions = _read(Path(run_dir))
    digests: dict[str, dict[str, None]] = {}
    for index, version in enumerate(versions):
        # A resume from where a version began has undone all that it trained.
        if all(later.timesteps > version.timesteps for later in versions[index + 1 :]):
            for name, file in version.files.items():
                digests.setdefault(name, {})[file.sha256] = None
    return {name: "+".join(each) for name, each in digests.items()}


def differing_files(one: Mapping[str, str], other: Mapping[str, str]) -> list[str]:
    """Only files that both have count: it takes an edit to one of those to import another."""
    return sorted(name for name in one.keys() & other.keys() if one[name] != other[name])


def code_versions(hashes: Sequence[Mapping[str, str]]) -> list[int]:
    """Numbers runs from 0, so that no two of one number differ in a file."""
    versions: list[dict[str, str]] = []
    numbers = []
    for own in hashes:
        fitting = (n for n, version in enumerate(versions) if not differing_files(own, version))
        if (number := next(fitting, len(versions))) == len(versions):
            versions.append({})
        versions[number] |= own
        numbers.append(number)
    return numbers


def changed_files(run_dir: str | Path) -> list[str]:
    """Those that would run otherwise now than at the run's latest start. A missing one does not."""
    return sorted(_changes(Path(run_dir).expanduser()))


def warn_of_changed_code(location: str | Path) -> None:
    """`location` is a run directory, or anything that names one of its checkpoints."""
    run_dir = _run_dir_of(Path(location).expanduser())
    if changes := _changes(run_dir):
        names = sorted(changes)
        copy, present = changes[names[0]]
        command = shlex.join(["diff", str(copy), str(present)])
        logging.getLogger("rltool").warning(
            "%s %s changed since the run in %s was trained.%s",
            *(name_files(names), "has" if len(names) == 1 else "have", run_dir),
            f" To see how: {command}" if command.isprintable() and copy.is_file() else "",
        )


def _run_dir_of(path: Path) -> Path:
    if (path / RECORD).is_file():  # The user may keep runs in a folder called checkpoints.
        return path
    folders = (each.parent for each in path.parents[:3] if each.name == "checkpoints")
    return next(folders, path if path.is_dir() else path.parent)


def name_files(names: Iterable[str]) -> str:
    """For a message: `a.py, b.py and c.py`."""
    shown = [name if name.isprintable() else ascii(name) for name in names]
    if len(shown) > _MOST_NAMED:
        shown[_MOST_NAMED - 1 :] = [f"{len(shown) - _MOST_NAMED + 1} more files"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def _changes(run_dir: Path) -> dict[str, tuple[Path, Path]]:
    """For each changed file, the place of the run's copy and that of the file."""
    latest = {
        name: (number, version, file)
        for number, version in enumerate(_read(run_dir), 1)
        for name, file in version.files.items()
    }
    loaded = {each.path: each for each in loaded_sources().values()} if latest else {}
    changes = {}
    for name, (number, version, file) in latest.items():
        now = _present(Path(file.path), Path(version.working_directory), loaded)
        if now and now.digest != file.sha256:
            is_near = now.path.is_relative_to(Path.cwd())
            shown = now.path.relative_to(Path.cwd()) if is_near else now.path
            changes[name] = run_dir / COPIES / str(number) / name, shown
    return changes


def _present(path: Path, project: Path, loaded: Mapping[Path, Source]) -> Source | None:
    """What stands for the file now. Its project may have been moved or copied to this folder."""
    here = [Path.cwd() / path.relative_to(project)] if path.is_relative_to(project) else []
    for place in (path, *here):
        if place in loaded:
            return loaded[place]
    moved = (Path(*path.parts[start:]).absolute() for start in range(1, len(path.parts)))
    found = (loaded.get(place) or read_source(place, "") for place in (path, *here, *moved))
    return next(filter(None, found), None)


def _read(run_dir: Path) -> list[_Version]:
    """Nothing for a run without own code, one of a release that kept none, or a damaged record."""
    try:
        if not (file := run_dir / RECORD).is_file():
            return []
        return [
            _Version(
                int(each["timesteps"]),
                str(each["working_directory"]),
                {name: _file(**entry) for name, entry in each["files"].items()},
            )
            for each in json.loads(file.read_bytes())["versions"]
        ]
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        logging.getLogger("rltool").warning(
            "%s is damaged, so changes to the run's code go unnoticed.", run_dir / RECORD
        )
        return []


def _file(sha256: object, path: object, copied_bytes: int | None, **later: object) -> _File:
    return _File(str(sha256), str(path), None if copied_bytes is None else int(copied_bytes))
