"""What a sweep says when it ends."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean, stdev

from rltool.cli.output import counted, format_return, print_table, say
from rltool.config.sweeps import SweepJob
from rltool.experiments.sweeping.launcher import Ending


def print_scores(jobs: list[SweepJob], endings: Mapping[int, Ending]) -> None:
    """A row for the jobs that differ only in their seed."""
    keys = [key for key in jobs[0].varied if key != "seed"]
    groups = defaultdict(list)
    for index, each in enumerate(jobs):
        settings = (*(each.varied[key] for key in keys), each.job.preset_label)
        groups[settings].append(endings.get(index))
    rows = [[*settings, *_figures(group)] for settings, group in groups.items()]
    print_table(rows, [*keys, "preset", "seeds", "mean return", "std", "steps", "time"])


def print_failures(jobs: list[SweepJob], endings: Mapping[int, Ending]) -> None:
    rows = [
        [jobs[index].label, ending.outcome.cause]
        for index, ending in sorted(endings.items())
        if ending.outcome.score is None and not ending.is_interruption
    ]
    if rows:
        say("\n", (f"{counted(len(rows), 'job')} failed:", "bold red"))
        print_table(rows)


def _figures(group: list[Ending | None]) -> list[str]:
    finished = [each.summary for each in group if each and each.outcome.score is not None]
    seeds = str(len(group)) if len(finished) == len(group) else f"{len(finished)} of {len(group)}"
    if not finished:
        return [seeds, "-", "-", "-", "-"]
    scores, steps, seconds = (
        [each[key] for each in finished] for key in ("mean_return", "timesteps", "train_s")
    )
    spread = format_return(stdev(scores)) if len(scores) > 1 else "-"
    costs = f"{fmean(steps):,.0f}", f"{fmean(seconds):,.1f} s"
    return [seeds, format_return(fmean(scores)), spread, *costs]
