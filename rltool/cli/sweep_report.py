"""What a sweep says when it ends."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from rltool.cli.output import counted, format_return, print_table, say
from rltool.config.sweeps import SweepJob
from rltool.experiments.edits import note_on_mixed_code
from rltool.experiments.problems import final_task, is_of_problem, scored_on
from rltool.experiments.sweeping.launcher import Ending
from rltool.metrics import Objective
from rltool.storage.flat import spell


@dataclass
class _Row:
    """The jobs that differ only in their seed."""

    objective: Objective
    problem: dict[str, Any]
    jobs: int = 0
    scores: list[float] = field(default_factory=list)
    summaries: list[dict[str, Any]] = field(default_factory=list)

    def rank_among(self, rows: Iterable["_Row"]) -> str:
        """Only scores of the same metric on the same env are set against each other."""
        rivals = [
            fmean(row.scores)
            for row in rows
            if row.scores and (row.objective, row.problem) == (self.objective, self.problem)
        ]
        if not self.scores or len(rivals) < 2:
            return "-"
        ahead = sum(self.objective.is_better(score, fmean(self.scores)) for score in rivals)
        return f"{ahead + 1} of {len(rivals)}"


def print_scores(jobs: list[SweepJob], endings: Mapping[int, Ending]) -> None:
    keys = [key for key in jobs[0].varied if key != "seed"]
    rows: dict[tuple[str, ...], _Row] = {}
    for index, each in enumerate(jobs):
        settings, config = (
            (*map(each.varied.__getitem__, keys), each.job.preset_label),
            each.job.config,
        )
        objective, env = Objective.of(config["trainer"]), scored_on(config)
        problem = {key: value for key, value in env.items() if is_of_problem(key)}
        problem["reduction"] = env.get(f"env.metrics.{objective.metric}", "last")
        row = rows.setdefault(settings, _Row(objective, problem))
        row.jobs += 1
        if (ending := endings.get(index)) and ending.outcome.score is not None:
            row.scores.append(ending.outcome.score)
            row.summaries.append(ending.summary)
    objectives = {row.objective for row in rows.values()}
    score = f"mean {next(iter(objectives)).metric}" if len(objectives) == 1 else "mean"
    header = [*keys, "preset", "seeds", score, "std", "steps", "time"]
    lines = [[*settings, *_figures(row)] for settings, row in rows.items()]
    extras = {
        "aim": [str(row.objective) for row in rows.values()] if objectives != {Objective()} else [],
        "rank": [row.rank_among(rows.values()) for row in rows.values()],
    }
    for name, cells in extras.items():
        if set(cells) - {"-"}:
            header.append(name)
            lines = [[*line, cell] for line, cell in zip(lines, cells, strict=True)]
    print_table(lines, header)
    for note in _notes(jobs, [summary for row in rows.values() for summary in row.summaries]):
        say("\n", (note, "yellow"))


def print_failures(jobs: list[SweepJob], endings: Mapping[int, Ending]) -> None:
    rows = [
        [jobs[index].label, ending.outcome.cause]
        for index, ending in sorted(endings.items())
        if ending.outcome.score is None and not ending.is_interruption
    ]
    if rows:
        say("\n", (f"{counted(len(rows), 'job')} failed:", "bold red"))
        print_table(rows)


def _figures(row: _Row) -> list[str]:
    seeds = str(row.jobs) if len(row.scores) == row.jobs else f"{len(row.scores)} of {row.jobs}"
    if not row.scores:
        return [seeds, "-", "-", "-", "-"]
    steps, seconds = (
        fmean(each[key] for each in row.summaries) for key in ("timesteps", "train_s")
    )
    spread = format_return(stdev(row.scores)) if len(row.scores) > 1 else "-"
    return [seeds, format_return(fmean(row.scores)), spread, f"{steps:,.0f}", f"{seconds:,.1f} s"]


def _notes(jobs: list[SweepJob], summaries: list[dict[str, Any]]) -> Iterator[str]:
    tasks = dict.fromkeys(spell(task) for each in jobs if (task := final_task(each.job.config)))
    if len(tasks) > 1:
        yield f"The jobs were scored on different tasks: env.curriculum ends at {', '.join(tasks)}."
    if note := note_on_mixed_code(Path(each["run_dir"]) for each in summaries):
        yield note
    if len({(each.get("final_seed"), each.get("episodes")) for each in summaries}) > 1:
        yield "The jobs were scored on different episodes, so part of a gap may be luck."
