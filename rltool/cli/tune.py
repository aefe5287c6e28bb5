"""`rltool tune`."""

import time
from argparse import Namespace
from statistics import stdev
from typing import TYPE_CHECKING

from rltool.cli.commands import config_dir_flags
from rltool.cli.output import counted, format_return, print_command, print_table, say
from rltool.cli.status import INTERRUPTED
from rltool.experiments.outcomes import RunOutcome
from rltool.storage.extras import require_extra
from rltool.storage.flat import spell

if TYPE_CHECKING:
    from rltool.experiments.tuning.plan import Plan
    from rltool.experiments.tuning.result import Result
    from rltool.experiments.tuning.search import Finalist
    from rltool.trainers import Progress

_LONGEST_SILENCE_S = 20.0


def run(arguments: Namespace) -> int:
    require_extra("tune", "optuna", "rltool tune")
    from rltool.experiments.tuning.plan import plan_search
    from rltool.experiments.tuning.workers import tune

    plan = plan_search(arguments.words, arguments.config_dirs)
    try:
        result = tune(plan, _Lines())
    except KeyboardInterrupt:
        say("\n", ("Interrupted.", "bold yellow"), " Finished runs are kept. To go on:")
        words = [word for word in arguments.words if not word.startswith("study=")]
        flags = config_dir_flags(arguments.config_dirs)
        print_command("rltool", "tune", *flags, *words, f"study={plan.directory}")
        return INTERRUPTED
    _report(plan, result)
    return 0


class _Lines:
    """Whole lines and no live display, since several workers share the terminal."""

    last_line_at: float | None = None

    def started(self, plan: "Plan", ended_trials: int) -> None:
        settings, values = plan.settings, plan.starting_values
        earlier = f", {ended_trials} of them done," if ended_trials else ""
        say(
            f"Searching in {plan.directory}: {counted(settings.trials, 'trial')}{earlier}",
            f" of up to {counted(settings.seeds, 'run')} each, for {plan.objective}.\n",
        )
        rows = [[key, spell(values[key]), str(dimension)] for key, dimension in plan.space.items()]
        print_table(rows, ["setting", "start", "search"])
        say()

    def progressed(self, name: str, progress: "Progress") -> None:
        self.last_line_at = self.last_line_at or time.monotonic()
        if time.monotonic() - self.last_line_at >= _LONGEST_SILENCE_S:
            self.last_line_at = None
            pace = f"{progress.timesteps:,} steps, {progress.steps_per_s:,.0f} steps/s"
            say((f"  {name}: {pace}", "dim"))

    def ended(self, name: str, outcome: RunOutcome, values: dict[str, str]) -> None:
        self.last_line_at = None
        facts = [] if outcome.score is None else [format_return(outcome.score)]
        if outcome.status != "completed":
            facts.append(f"{outcome.status} ({outcome.cause.rstrip('.')})")
        changes = "".join(f" {key.removeprefix('agent.')}={value}" for key, value in values.items())
        say(f"{name}: ", (", ".join(facts), "bold"), (f" {changes}" if changes else "", "dim"))


def _report(plan: "Plan", result: "Result") -> None:
    tally = ", ".join(f"{count} {status}" for status, count in result.statuses.most_common())
    say(f"\n{counted(result.statuses.total(), 'trial')}: {tally}.\n")
    fresh = counted(len(plan.fresh_seeds), "fresh seed")
    header = ["", f"on {fresh}", "std", "on their selection episodes", "in the search"]
    print_table(map(_row, result.finalists), header)
    for note in result.notes:
        say("\n", (note, "yellow"))
    metric = plan.objective.metric
    winner = result.finalists[0]
    score = (_row(winner)[1], "bold")
    if winner.values:
        say("\n", (f"{winner.name} wins", "bold green"), f" with a mean {metric} of ", score, ":")
        print_table(winner.values.items())
    else:
        say(f"\nNo trial beat the starting settings, whose mean {metric} is ", score, ".")
    say(f"\nSaved as {result.experiment}\n\nNext:")
    print_command(*result.command)
    print_command("rltool", "compare", str(plan.directory / "finals"))


def _row(finalist: "Finalist") -> list[str]:
    searched = _figure(finalist.search_score)
    if lost := finalist.failures:
        return [finalist.name, f"{lost[0].status} on {len(lost)}", "-", "-", searched]
    scores = [outcome.score for outcome in finalist.outcomes if outcome.score is not None]
    spread = stdev(scores) if len(scores) > 1 else None
    return [
        finalist.name,
        *map(_figure, (finalist.score, spread, finalist.selection_score)),
        searched,
    ]


def _figure(score: float | None) -> str:
    return "-" if score is None else format_return(score)
