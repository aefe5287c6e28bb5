"""A sweep's command line, composed and checked into a job for each combination."""

import os.path
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import product
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Glob, Override, ValueType

from rltool.config.catalog import Catalog
from rltool.config.composer import Composer
from rltool.config.composition import Composition
from rltool.config.hydra_internals import with_value
from rltool.config.jobs import Job, check_job
from rltool.config.launchers import launcher_settings
from rltool.config.overrides import parse_override
from rltool.errors import UsageError

_LONGEST_NAME = 80


@dataclass(frozen=True)
class SweepJob:
    job: Job
    varied: dict[str, str]  # the swept settings, with this job's values

    @property
    def label(self) -> str:
        return _label(self.varied) or "the job"


@dataclass(frozen=True)
class Sweep:
    jobs: list[SweepJob]
    directory: Path  # holds every job's folder
    is_named: bool  # whether the user chose it, so that the same command leads there again


class SweepDraft:
    """Composed, but not checked: that needs torch, and a launcher can start up meanwhile."""

    def __init__(self, arguments: Iterable[str], config_dirs: Iterable[str] = ()) -> None:
        composer = Composer(Catalog(config_dirs))
        parsed = (parse_override(argument, sweeping=True) for argument in arguments)
        overrides = {override.key_or_group: override for override in parsed}
        swept = [key for key, override in overrides.items() if override.is_sweep_override()]

        self._jobs: list[tuple[dict[str, str], Composition]] = []
        for combination in product(*(_each_value(each, composer) for each in overrides.values())):
            varied = {
                each.key_or_group: _text(each) for each in combination if each.key_or_group in swept
            }
            with blamed_on(varied):
                self._jobs.append((varied, composer.compose(list(combination))))
        self.launcher, *others = (launcher_settings(each.config) for _, each in self._jobs)
        if any(other != self.launcher for other in others):
            raise UsageError("The jobs' files ask for different launchers. A sweep has only one.")

    def __len__(self) -> int:
        return len(self._jobs)

    def checked(self) -> Sweep:
        jobs, now = [], datetime.now()
        for varied, composition in self._jobs:
            with blamed_on(varied):
                jobs.append(SweepJob(check_job(composition, now, sweeping=True), varied))
        return _place(jobs, [composition for _, composition in self._jobs], now)


def fresh_folder(kind: str, now: datetime) -> Path:
    """For runs that belong together, where the user has named no folder."""
    return Path("outputs", f"{now:%Y-%m-%d_%H-%M-%S}_{kind}_{secrets.token_hex(2)}")


@contextmanager
def blamed_on(varied: dict[str, str]) -> Iterator[None]:
    """Adds to a refusal which job it is about."""
    try:
        yield
    except UsageError as error:
        where = f"\nThat is in the job {_label(varied)}. No job was started." if varied else ""
        raise UsageError(f"{error}{where}") from None


def _each_value(override: Override, composer: Composer) -> list[Override]:
    if not override.is_sweep_override():
        return [override]
    if override.is_hydra_override():
        raise UsageError(f"{override.key_or_group} is the same for a whole sweep: give one value.")
    if not override.is_discrete_sweep():
        raise UsageError(f"{override.input_line} has no end of values. List them, or use range().")
    values: list[Any]
    if isinstance(pattern := override.value(), Glob):
        values = pattern.filter(composer.options(override.key_or_group))
    else:
        values = list(override.sweep_iterator())
    if not values:
        raise UsageError(f"{override.input_line} gives no values, so there is nothing to run.")
    return [with_value(override, value, value_type=ValueType.ELEMENT) for value in values]


def _text(override: Override) -> str:
    value = override.value()
    return value if isinstance(value, str) else override.get_value_element_as_str()


def _label(varied: dict[str, str]) -> str:
    return " ".join(f"{key}={value}" for key, value in varied.items())


def _place(jobs: list[SweepJob], compositions: list[Composition], now: datetime) -> Sweep:
    """Gives each job a run directory of its own, in which it goes on from wherever it was."""
    from rltool.config.earlier_runs import EarlierRuns  # imports torch

    fresh = fresh_folder("sweep", now)
    folders = [Path(each.job.config.get("run_dir") or fresh).expanduser() for each in jobs]
    named = [folder / name for folder, name in zip(folders, _names(jobs), strict=True)]
    earlier = EarlierRuns(named, now)
    for each, composition, path in zip(jobs, compositions, named, strict=True):
        with blamed_on(each.varied):
            path, config = earlier.take_up(each.job.config, composition, path)
        each.job.config.update(config, run_dir=str(path), resume="auto")
    if len({folder.is_absolute() for folder in folders}) > 1:
        folders = [folder.absolute() for folder in folders]
    return Sweep(jobs, Path(os.path.commonpath(folders)), is_named=fresh not in folders)


def _names(jobs: list[SweepJob]) -> list[str]:
    """Such as `agent-ppo_seed-0`, numbered where that alone would not tell the jobs apart."""
    names = []
    for each in jobs:
        varied = each.varied.items()
        words = (f"{key.rpartition('.')[2]}-{value.lstrip('[{')}" for key, value in varied)
        name = "_".join(re.sub(r"[^A-Za-z0-9_.-]+", "-", word).strip("-.") for word in words)
        names.append(name[:_LONGEST_NAME] or "job")
    if len({name.lower() for name in names}) < len(names):
        return [f"{index}_{name}" for index, name in enumerate(names)]
    return names
