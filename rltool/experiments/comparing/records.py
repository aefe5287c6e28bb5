"""Finds run directories, and reads what a comparison needs from each."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rltool.errors import UsageError
from rltool.experiments.outcomes import RunOutcome
from rltool.experiments.settings import is_number
from rltool.storage.documents import MAX_BYTES, read_json, read_yaml
from rltool.storage.flat import comparable_settings, spell
from rltool.storage.summaries import FINISHED, STATUSES

_RUN_FILES = {"config.yaml", "metrics.jsonl", "summary.json"}
_NOT_SETTINGS = ("seed", "run_dir", "resume")


@dataclass(frozen=True)
class Curve:
    steps: np.ndarray
    seconds: np.ndarray
    returns: np.ndarray


@dataclass(frozen=True)
class Run:
    path: Path
    settings: dict[str, str]
    seed: str
    score: float
    seconds: float
    curve: Curve
    files: frozenset[str] = frozenset()  # the user's code, by the paths that `settings` leave out


@dataclass(frozen=True)
class LeftOut:
    path: Path
    status: str
    cause: str
    settings: dict[str, str] = field(default_factory=dict)  # of a run that did not finish


def read_runs(folders: Iterable[Path], metric: str) -> tuple[list[Run], list[LeftOut]]:
    """Every run in or below the folders is in one list or the other."""
    paths, left_out = _find(folders)
    runs: dict[object, Run] = {}
    parents = {path.parent for path in paths}
    for path in paths:
        try:
            config = read_yaml(path / "config.yaml")
            if config.get("agents") and path in parents:
                continue  # each of its agents has a folder there, like a run of its own
            run = _read(path, comparable_settings(config), metric)
        except UsageError as error:
            run = LeftOut(path, "unreadable", error.problem.replace(f"{path}{os.sep}", ""))
        if isinstance(run, LeftOut):
            left_out.append(run)
        elif first := runs.get(identity := (frozenset(run.settings.items()), run.seed)):
            # Counted twice, it would make an interval look narrower than the evidence is.
            cause = f"same settings and seed as {first.path}"
            if run.files != first.files:
                cause += ", with its code in another folder"
            left_out.append(LeftOut(path, "repeated", cause))
        else:
            runs[identity] = run
    return [*runs.values()], left_out


def _find(folders: Iterable[Path]) -> tuple[list[Path], list[LeftOut]]:
    paths, closed, visited = [], [], set()

    def note(error: OSError) -> None:
        closed.append(LeftOut(Path(error.filename), "unreadable", str(error.strerror)))

    for top in folders:
        for folder, subfolders, files in os.walk(top, onerror=note, followlinks=True):
            if (real := os.path.realpath(folder)) in visited:
                subfolders.clear()
                continue
            visited.add(real)
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            if _RUN_FILES.intersection(files):
                paths.append(Path(folder))
    return paths, closed


def _read(path: Path, config: dict[str, Any], metric: str) -> Run | LeftOut:
    if config.get("env.id") is None:
        raise UsageError("config.yaml names no env.id")
    # Null counts as absent, so that a version which adds an optional setting splits no group.
    files: set[str] = set()
    settings = {
        key: spell(_without_folders(value, files))
        for key, value in config.items()
        if value is not None and key not in _NOT_SETTINGS
    }
    if not os.path.lexists(path / "summary.json"):
        return LeftOut(path, "unfinished", "it is still running, or was killed", settings)
    summary = _read_summary(path / "summary.json")
    if (outcome := RunOutcome.of(summary)).score is None:
        return LeftOut(path, outcome.status, outcome.cause, settings)
    curve = _read_curve(path / "metrics.jsonl", metric)
    seed, seconds = spell(config.get("seed")), summary["train_s"]
    return Run(path, settings, seed, outcome.score, seconds, curve, frozenset(files))


def _read_summary(file: Path) -> dict[str, Any]:
    try:
        summary = read_json(file)
        if summary.get("status") not in STATUSES:
            raise UsageError(f"{file} has no status.")
        if summary["status"] in FINISHED and "mean_return" not in summary:
            raise UsageError(f"{file} has no mean_return.")
        if summary["status"] in FINISHED and not is_number(summary.get("train_s")):
            raise UsageError(f"{file} has no train_s.")
    except UsageError as error:
        raise UsageError(f"{error} Resuming the run writes it anew.") from None
    return summary


def _without_folders(value: Any, files: set[str]) -> Any:
    """`my_env.py:MyEnv` is the same wherever its project lay. Adds the paths to `files`."""
    if isinstance(value, dict):
        return {key: _without_folders(item, files) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_folders(item, files) for item in value]
    if isinstance(value, str) and (file := value.rpartition(":")[0]).endswith(".py"):
        files.add(os.path.normpath(file))
        return Path(file).name + value.removeprefix(file)
    return value


def _read_curve(file: Path, metric: str) -> Curve:
    points: dict[float, list[float]] = {}
    wanted = json.dumps(metric).encode()
    try:
        if not file.is_file():
            raise UsageError(f"There is no file {file}.")
        with file.open("rb") as stream:
            for number, line in enumerate(iter(partial(stream.readline, MAX_BYTES), b""), 1):
                if len(line) == MAX_BYTES:
                    raise UsageError(f"{file}, line {number} is too long.")
                # Most lines hold no evaluation, and parsing them would be most of the work.
                if wanted in line and (point := _point(line, metric, f"{file}, line {number}")):
                    points[point[0]] = point
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None
    steps, seconds, returns = np.array(sorted(points.values()), float).reshape(-1, 3).T
    return Curve(steps, np.maximum.accumulate(seconds), returns)


def _point(line: bytes, metric: str, place: str) -> list[Any] | None:
    try:
        logged = json.loads(line)
        point = [logged["timesteps"], logged["time/train_s"], logged.get(metric)]
    except (ValueError, RecursionError, KeyError, TypeError):
        raise UsageError(f"{place} is damaged.") from None
    return point if all(map(is_number, point)) else None
