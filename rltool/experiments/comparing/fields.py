"""Sorts runs by the env that they were scored on, and then by their settings and code."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rltool.errors import UsageError, suggest
from rltool.experiments.comparing.groups import CODE, Group, name_groups
from rltool.experiments.comparing.records import LeftOut, Run, Setup
from rltool.experiments.edits import files_that_differ
from rltool.experiments.problems import is_of_problem
from rltool.experiments.settings import is_within
from rltool.metrics import Objective
from rltool.runs.code import code_versions


@dataclass
class Field:
    """The runs that compete on one env."""

    problem: dict[str, str]
    runs: list[Run] = field(default_factory=list)
    missing: list[LeftOut] = field(default_factory=list)
    edited_files: list[str] = field(default_factory=list)
    run_of_version: dict[str, Path] = field(default_factory=dict)  # the first with that code

    @property
    def title(self) -> str:
        details = (
            f"{key.removeprefix('env.').removeprefix('kwargs.')}={value}"
            for key, value in sorted(self.problem.items())
            if key != "env.id"
        )
        return " ".join([self.problem.get("env.id", "Pooled envs"), *details])


def divide(runs: Sequence[Run], left_out: list[LeftOut], pool: Sequence[str]) -> list[Field]:
    """In the order of their titles. A run that repeats another is added to `left_out`."""
    keys = {CODE} | {key for run in runs for key in run.setup.settings}
    for section in pool:
        if not any(is_within(key, section) for key in keys):
            raise UsageError(f"pool: no run has a setting {section}. {suggest(section, keys)}")

    def problem_of(setup: Setup) -> frozenset[tuple[str, str]]:
        # Pooling the envs that runs trained on must not pool those that eval_env scored them on.
        return frozenset(
            (key, value)
            for key, value in setup.scored_on.items()
            if is_of_problem(key)
            and not is_within(f"eval_{key}" if f"eval_{key}" in keys else key, *pool)
        )

    fields: dict[object, Field] = {}
    for run in runs:
        problem = problem_of(run.setup)
        fields.setdefault(problem, Field(dict(problem))).runs.append(run)
    for each in left_out:
        if each.setup and (found := fields.get(problem_of(each.setup))):
            found.missing.append(each)
    for found in fields.values():
        _mark_code(found)
        found.runs = _without_repeats(found.runs, left_out)
    return sorted(fields.values(), key=lambda each: each.title)


def groups_of(rivals: Field, objective: Objective, pool: Sequence[str]) -> list[Group]:
    """The best first. Settings within `pool` tell no groups apart."""

    def unpooled(setup: Setup) -> dict[str, str]:
        return {key: value for key, value in setup.settings.items() if not is_within(key, *pool)}

    def identity(setup: Setup) -> object:
        return setup.is_baseline, frozenset(unpooled(setup).items())

    groups: dict[object, Group] = {}
    for run in rivals.runs:
        groups.setdefault(identity(run.setup), Group(unpooled(run.setup), objective)).runs.append(
            run
        )
    for each in rivals.missing:
        if each.setup and (group := groups.get(identity(each.setup))):
            group.missing += 1
    name_groups([*groups.values()])
    return sorted(groups.values(), key=lambda group: (-objective.merit(group.iqm), group.label))


def _mark_code(rivals: Field) -> None:
    """Where files differ, each run that has one gets the setting `code`, from the oldest on."""
    rivals.edited_files = files_that_differ([run.setup.code for run in rivals.runs])
    oldest_first = sorted(rivals.runs, key=lambda run: run.setup.written_at)
    setups = [(run.path, run.setup) for run in oldest_first]
    setups += [(each.path, each.setup) for each in rivals.missing if each.setup]
    touched = {path: setup for path, setup in setups if setup.code.keys() & rivals.edited_files}
    marked = {}
    numbers = code_versions([setup.code for setup in touched.values()])
    finished = {run.path for run in rivals.runs}
    for (path, setup), number in zip(touched.items(), numbers, strict=True):
        marked[path] = replace(setup, settings=setup.settings | {CODE: str(number + 1)})
        if path in finished:
            rivals.run_of_version.setdefault(str(number + 1), path)
    rivals.runs = [replace(run, setup=marked.get(run.path, run.setup)) for run in rivals.runs]
    rivals.missing = [
        replace(each, setup=marked.get(each.path, each.setup)) for each in rivals.missing
    ]


def _without_repeats(runs: Iterable[Run], left_out: list[LeftOut]) -> list[Run]:
    """Counted twice, a run would make an interval look narrower than the evidence is."""
    kept: dict[object, Run] = {}
    for run in runs:
        first = kept.setdefault((frozenset(run.setup.settings.items()), run.setup.seed), run)
        if first is not run:
            cause = f"same settings and seed as {first.path}"
            if run.setup.files != first.setup.files:
                cause += ", with its code in another folder"
            left_out.append(LeftOut(run.path, "repeated", cause))
    return [*kept.values()]
