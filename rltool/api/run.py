"""A run, as Python code reads it."""

import json
import math
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rltool.errors import UsageError
from rltool.storage.documents import read_json
from rltool.storage.signed_config import NAME, SignedConfig

if TYPE_CHECKING:
    from rltool.policy import TrainedPolicy, TrainedTeam


class Run:
    """What `train` and `open_run` return. It stands for its path wherever one is taken.

    `summary` is that of summary.json, and is empty while the run trains or if it was killed.
    """

    def __init__(self, path: str | Path | None, summary: dict[str, Any], trust: bool) -> None:
        self._path = None if path is None else Path(path).absolute()
        self.summary, self._trust = summary, trust

    @property
    def path(self) -> Path:
        if self._path is None:
            raise UsageError("Under torchrun, only the first rank has the run's files.")
        return self._path

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__

    def __repr__(self) -> str:
        facts = [str(self.summary.get("status", "unfinished"))]
        if "timesteps" in self.summary:
            facts.append(f"{self.summary['timesteps']:,} {self.summary.get('unit', 'steps')}")
        if (mean := self.summary.get("mean_return")) is not None:
            facts.append(f"mean return {mean:.4g}")
        return f"<Run {self._path and os.path.relpath(self._path)}: {', '.join(facts)}>"

    @property
    def config(self) -> dict[str, Any]:
        return SignedConfig.open(self.path).values

    @property
    def agents(self) -> dict[str, "Run"]:
        """Where several agents trained on scopes, the run of each by its name."""
        names = self.config.get("agents") or ()
        return {name: open_run(self.path / name, trust=self._trust) for name in names}

    @cached_property
    def policy(self) -> "TrainedPolicy | TrainedTeam":
        """That of the last checkpoint."""
        from rltool.policy import load_policy  # It imports torch.

        if names := list(self.agents):
            raise UsageError(f'Each agent has its own, as in run.agents["{names[0]}"].policy')
        return load_policy(self.path, trust=self._trust)

    @property
    def metrics(self) -> dict[str, list[Any]]:
        """The curves as columns of equal length, with NaN where a point lacks a value.

        With several agents, the column `agent` says whose each row is.
        """
        rows = list(_points(self.path))
        for name, own in self.agents.items():
            rows += [{"agent": name} | point for point in _points(own.path)]
        names = dict.fromkeys(["timesteps", *(name for row in rows for name in row)])
        return {
            name: [math.nan if row.get(name) is None else row[name] for row in rows]
            for name in names
        }


def open_run(path: str | os.PathLike[str], *, trust: bool = False) -> Run:
    """`trust` lets the policy of someone else's run import the code that it names."""
    folder = Path(path).expanduser()
    if not (folder / NAME).is_file():
        inside = sorted(file.parent for file in folder.glob(f"*/{NAME}"))
        advice = f"It holds runs, such as {inside[-1]}." if inside else "`rltool runs` lists them."
        raise UsageError(f"{folder} is not a run directory. {advice}")
    file = folder / "summary.json"
    summary = read_json(file) | {"run_dir": str(folder)} if file.exists() else {}
    return Run(folder, summary, trust)


def _points(folder: Path) -> Iterator[dict[str, Any]]:
    file = folder / "metrics.jsonl"
    for line in file.read_bytes().splitlines() if file.is_file() else ():
        try:
            point = json.loads(line)
        except ValueError:  # A run that trains or was killed may have written half a line.
            continue
        if isinstance(point, dict):
            yield point
