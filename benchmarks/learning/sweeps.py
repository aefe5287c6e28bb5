"""Trains with `rltool train -m`, and reads the outcome from `rltool compare`."""

import csv
import json
import math
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import machine
from rltool import open_run
from venvs import ROOT

FIRST_SEED = 201  # no setting was chosen on these


class Group(NamedTuple):
    """The runs of one agent on one env."""

    agent: str
    env: str
    timesteps: int
    scores: list[float]  # in the order of the seeds
    iqm: float
    interval: tuple[float, float]
    seconds: float
    runs: list[Path]


def seeds(count: int) -> range:
    return range(FIRST_SEED, FIRST_SEED + count)


def sweep(
    folder: Path, words: list[str], seed_count: int, episodes: int, eval_interval: int = 0
) -> None:
    """A core for each run. Without an interval, only its last policy is evaluated."""
    rltool(
        *("train", "-m", *words, f"seed={','.join(map(str, seeds(seed_count)))}"),
        *("device=cpu", "threads=1", "hydra/launcher=joblib", f"hydra.sweep.dir={folder}"),
        *(f"trainer.eval_interval={eval_interval}", f"trainer.eval_episodes={episodes}"),
    )


def compare(
    folder: Path, pictures: Mapping[str, Path] | None = None, curve: str = "training"
) -> list[Group]:
    """`pictures` says where the curves go: those against `steps`, and against `seconds`."""
    with TemporaryDirectory() as output:
        rltool("compare", str(folder), f"curve={curve}", f"output={output}")
        groups, runs = (_rows(Path(output, name)) for name in ("groups.csv", "runs.csv"))
        for axis, picture in (pictures or {}).items():
            picture.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(Path(output, f"curves_{axis}.svg"), picture)
    if left_out := [run for run in runs if run["status"] != "finished"]:
        causes = "\n".join(f"{run['run']}: {run['cause']}" for run in left_out)
        raise SystemExit(f"Every run must count, and these do not:\n{causes}")
    return [_group(row, runs) for row in groups]


def points_of(run: Path, *names: str) -> list[tuple[float, ...]]:
    """Those of a run's logged points that have all these metrics."""
    metrics = open_run(run).metrics
    points = zip(*(metrics.get(name, ()) for name in names), strict=False)
    return [point for point in points if not any(map(math.isnan, point))]


def provenance() -> str:
    return f"Measured with rltool {machine.versions()['rltool']} on {machine.hardware('cpu')}."


def _group(row: dict[str, str], runs: list[dict[str, str]]) -> Group:
    own = [run for run in runs if (run["env"], run["group"]) == (row["env"], row["group"])]
    own.sort(key=lambda run: int(run["seed"]))
    folders = [Path(run["run"]) for run in own]
    return Group(
        row["group"],
        row["env"].rpartition(":")[2],  # less the file that an env of one's own is in
        json.loads((folders[0] / "summary.json").read_text())["timesteps"],
        [float(run["mean_return"]) for run in own],
        float(row["iqm"]),
        (float(row["iqm_low"] or "nan"), float(row["iqm_high"] or "nan")),  # One seed has none.
        float(row["wall_time_s"]),
        folders,
    )


def _rows(file: Path) -> list[dict[str, str]]:
    with file.open(newline="") as stream:
        return [*csv.DictReader(stream)]


def rltool(*words: str) -> None:
    print(shlex.join(["rltool", *words]), file=sys.stderr)
    if subprocess.run([sys.executable, "-m", "rltool", *words], cwd=ROOT).returncode:
        raise SystemExit("That failed. If a preset or a default has changed, add --fresh.")
