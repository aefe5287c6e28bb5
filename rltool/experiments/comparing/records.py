"""Finds run directories, and reads what a comparison needs from each."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rltool.errors import UsageError
from rltool.experiments.comparing.curves import Curves, read_curves
from rltool.experiments.outcomes import RunOutcome, final_metrics
from rltool.experiments.problems import scored_on
from rltool.experiments.settings import is_number
from rltool.metrics import Objective
from rltool.runs.code import code_hashes
from rltool.storage.documents import read_json, read_yaml
from rltool.storage.flat import comparable_settings, spell
from rltool.storage.objects import is_reference
from rltool.storage.summaries import FINISHED, STATUSES

_RUN_FILES = {"config.yaml", "metrics.jsonl", "summary.json"}
_NOT_SETTINGS = ("seed", "run_dir", "resume")


@dataclass(frozen=True)
class Setup:
    """What is known of a run before it ends. Values are spelled as they would be typed."""

    settings: dict[str, str]
    scored_on: dict[str, str]  # the settings of the env that evaluation plays
    seed: str
    code: dict[str, str]  # the hashes of the user's files
    files: frozenset[str]  # the paths of those that the settings name without their folders
    written_at: float

    @property
    def is_baseline(self) -> bool:
        return "policy" in self.settings

    @property
    def objective(self) -> Objective:
        goal = self.settings.get("trainer.metric_goal")
        return Objective.of({"metric": self.settings.get("trainer.metric"), "metric_goal": goal})


@dataclass(frozen=True, eq=False)
class Run:
    path: Path
    setup: Setup
    metrics: dict[str, float]  # means over the final episodes
    episodes: str | None  # how many those were
    final_seed: str | None  # None in the first release, where each run had episodes of its own
    seconds: float
    curves: Curves


@dataclass(frozen=True, eq=False)
class LeftOut:
    path: Path
    status: str
    cause: str
    setup: Setup | None = None  # of a run that its group is missing


def read_runs(
    folders: Iterable[Path], tag_of: Callable[[str], str]
) -> tuple[list[Run], list[LeftOut]]:
    """Every run in or below the folders is in one list or the other."""
    paths, left_out = _find(folders)
    runs = []
    parents = {path.parent for path in paths}
    for path in paths:
        try:
            config = read_yaml(path / "config.yaml")
            if config.get("agents") and path in parents:
                continue  # each of its agents has a folder there, like a run of its own
            run = _read(path, _setup(path, config), tag_of)
        except UsageError as error:
            run = LeftOut(path, "unreadable", error.problem.replace(f"{path}{os.sep}", ""))
        if isinstance(run, LeftOut):
            left_out.append(run)
        else:
            runs.append(run)
    return runs, left_out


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


def _setup(path: Path, config: dict[str, Any]) -> Setup:
    files: set[str] = set()
    code = code_hashes(path)

    def spelled(settings: Mapping[str, Any]) -> dict[str, str]:
        # Null counts as absent, so that a version which adds an optional setting splits no group.
        return {
            key: spell(_with_short_names(value, code, files))
            for key, value in settings.items()
            if value is not None and key not in _NOT_SETTINGS
        }

    if not (settings := spelled(comparable_settings(config))).keys() & {"env.id", "dataset.path"}:
        raise UsageError("config.yaml names no env.id")
    try:
        env = spelled(scored_on(config))
    except (TypeError, AttributeError, KeyError, ValueError):
        raise UsageError("config.yaml has a damaged env or eval_env") from None
    seed, written_at = spell(config.get("seed")), (path / "config.yaml").stat().st_mtime
    return Setup(settings, env, seed, code, frozenset(files), written_at)


def _read(path: Path, setup: Setup, tag_of: Callable[[str], str]) -> Run | LeftOut:
    if not os.path.lexists(path / "summary.json"):
        return LeftOut(path, "unfinished", "it is still running, or was killed", setup)
    summary = _read_summary(path / "summary.json")
    has_held_out = "env.id" not in setup.settings and setup.objective.metric in final_metrics(
        summary
    )
    if summary["status"] in FINISHED and summary.get("episodes", 0) is None and not has_held_out:
        return LeftOut(path, "unscored", "it was trained without an evaluation env", setup)
    if (outcome := RunOutcome.of(summary, None if has_held_out else Objective())).score is None:
        return LeftOut(path, outcome.status, outcome.cause, setup)
    metrics = final_metrics(summary)
    curves = Curves([])
    if not setup.is_baseline:
        curves = read_curves(path / "metrics.jsonl", metrics, tag_of)
    episodes, final_seed = (
        None if summary.get(key) is None else spell(summary[key])
        for key in ("episodes", "final_seed")
    )
    return Run(path, setup, metrics, episodes, final_seed, summary["train_s"], curves)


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


def _with_short_names(value: Any, own_files: Collection[str], paths: set[str]) -> Any:
    """`my_env.py:MyEnv` is the same wherever its project lay, and the same as `my_env:MyEnv`,
    which is how a run from Python names it. Adds the files' whole paths to `paths`.
    """
    if isinstance(value, dict):
        return {key: _with_short_names(item, own_files, paths) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_short_names(item, own_files, paths) for item in value]
    if not isinstance(value, str):
        return value
    place, _, name = value.rpartition(":")
    if is_reference(value):
        return f"{name}#{place.partition('#')[2]}"
    if place.endswith(".py"):
        paths.add(os.path.normpath(place))
        return f"{Path(place).name}:{name}"
    if (file := f"{place.replace('.', '/')}.py") in own_files:
        return f"{Path(file).name}:{name}"
    return value
