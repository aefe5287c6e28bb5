"""Finds the runs below a folder, and reads of each what a list shows. It must be quick."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from rltool.errors import UsageError
from rltool.metrics import Objective
from rltool.storage.documents import read_json
from rltool.storage.flat import settings_of, spell
from rltool.storage.imports import command_name_of
from rltool.storage.skimming import skim_yaml
from rltool.storage.summaries import STATUSES as ENDINGS

STATUSES = (*ENDINGS, "running", "killed", "damaged")
_OF_A_RUN = {"config.yaml", "provenance.json", "metrics.jsonl", "summary.json"}
_NEVER_HOLD_RUNS = {"__pycache__", "node_modules", "site-packages"}
_INSIDE_A_RUN = {"checkpoints", "objects", "saved_code"}
_EVENTS = re.compile(r"events\.out\.tfevents\.(\d{1,10}(?:\.\d+)?)\.")


@dataclass
class ListedRun:
    path: Path
    started: datetime
    status: str
    config: dict[str, Any] = field(default_factory=dict)  # every value in it is text, or None
    summary: dict[str, Any] = field(default_factory=dict)
    damage: str = ""

    @cached_property
    def settings(self) -> dict[str, Any]:
        return settings_of(self.config)

    @property
    def agent_names(self) -> list[str]:
        agents = self.config.get("agents")
        return [*agents] if isinstance(agents, dict) else []

    @property
    def agent(self) -> str | None:
        """As on the command line. A baseline's is its policy."""
        if policy := self.config.get("policy"):
            return short_name(policy)
        if target := _entry(self.config.get("agent"), "_target_"):
            name = re.split(r"[.:]", spell(target))[-1]
            is_shipped = spell(target).startswith("rltool.")
            return command_name_of(name) if is_shipped else name
        return "+".join(self.agent_names) or None

    @property
    def env(self) -> str | None:
        return (name := _entry(self.config.get("env"), "id")) and short_name(name)

    @property
    def tags(self) -> list[str]:
        tags = self.config.get("tags") or []
        return [*map(spell, tags if isinstance(tags, list) else [tags])]

    @property
    def note(self) -> str | None:
        return spell(note) if (note := self.config.get("note")) else None

    @property
    def metric(self) -> str:
        return spell(self.summary.get("metric") or Objective().metric)

    @property
    def metrics(self) -> dict[str, float]:
        """The means over its final episodes."""
        means: dict[str, Any] = {"return": self.summary.get("mean_return")}
        if isinstance(others := self.summary.get("metrics"), dict):
            means |= others
        return {name: mean for name, mean in means.items() if type(mean) in (int, float)}

    @property
    def score(self) -> float | None:
        return self.metrics.get(self.metric)


def short_name(target: Any) -> str:
    """Without a file's folders, and without the digest of an object that Python gave."""
    place, colon, name = spell(target).rpartition(":")
    if place.endswith(".py"):
        return f"{Path(place).name}:{name}"
    return name if place.startswith("python#") else place + colon + name


def list_runs(folders: Iterable[Path]) -> list[ListedRun]:
    """Newest first. A run of several agents counts once."""
    visited: set[tuple[int, int]] = set()
    runs = [run for folder in folders for run in _runs_in(folder, visited)]
    return sorted(runs, key=lambda run: (run.started, run.path.parts), reverse=True)


def _runs_in(top: Path, visited: set[tuple[int, int]]) -> Iterator[ListedRun]:
    waiting, links = [top], list[Path]()  # links come last, so that a run has its own path
    while waiting or links:
        folder = (waiting or links).pop()
        try:
            about = folder.stat()
            if (identity := (about.st_dev, about.st_ino)) in visited:
                continue
            visited.add(identity)
            with os.scandir(folder) as scan:
                entries = {entry.name: entry for entry in scan}
        except OSError:
            continue
        passed_over = _NEVER_HOLD_RUNS
        if len(_OF_A_RUN & entries.keys()) > 1:  # a project may have a config.yaml of its own
            yield (run := _read(folder, entries.keys(), about.st_mtime))
            passed_over = passed_over | _INSIDE_A_RUN | {*run.agent_names}
        elif "pyvenv.cfg" in entries:
            continue
        for name, entry in entries.items():
            with suppress(OSError):
                if not name.startswith(".") and name not in passed_over and entry.is_dir():
                    (links if entry.is_symlink() else waiting).append(folder / name)


def _read(folder: Path, names: Iterable[str], modified: float) -> ListedRun:
    # An event file has the time in its name, which copying the folder does not change.
    starts = (float(found[1]) for name in names if (found := _EVENTS.match(name)))
    run = ListedRun(folder, datetime.fromtimestamp(min(starts, default=modified)), "damaged")
    try:
        run.config = skim_yaml(folder / "config.yaml")
        # The lock is asked first, or a run that ends just now would seem to have been killed.
        if "summary.json" not in names and _is_locked(folder / ".lock"):
            run.status = "running"
        elif not os.path.lexists(file := folder / "summary.json"):
            run.status = "killed"
        elif (summary := read_json(file)).get("status") in ENDINGS:
            run.summary, run.status = summary, summary["status"]
        else:
            raise UsageError(f"{file} has no status.")
    except UsageError as error:
        run.damage = error.problem
    return run


def _is_locked(file: Path) -> bool:
    """The system lets go of a run's lock when its process dies."""
    try:
        import fcntl  # Its shared lock writes nothing, and works on a folder that is read-only.
    except ImportError:
        return _is_locked_on_windows(file)
    try:
        descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    finally:
        os.close(descriptor)
    return False


def _is_locked_on_windows(file: Path) -> bool:
    from filelock import FileLock, Timeout

    try:
        with FileLock(file, timeout=0):
            return False
    except OSError as error:
        return isinstance(error, Timeout)


def _entry(section: Any, key: str) -> Any:
    return section.get(key) if isinstance(section, dict) else None
