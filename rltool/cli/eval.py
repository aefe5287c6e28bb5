"""`rltool eval`."""

import json
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rltool.cli.output import (
    counted,
    format_return,
    print_outcomes,
    print_table,
    say,
    say_mean_return,
    stdout,
)
from rltool.cli.settings import read_settings, take_policy
from rltool.errors import UsageError
from rltool.metrics import LENGTH, RETURN, is_outcome, listed, metric_name, printable
from rltool.storage import write_json
from rltool.storage.extras import require_extra
from rltool.storage.outputs import check_output

if TYPE_CHECKING:
    from rltool.trainers import Evaluation

_MOST_METRICS = 30
_OF_A_RUN = ("config.yaml", "summary.json", "metrics.jsonl", "provenance.json", "code.json")


def run(arguments: Namespace) -> int:
    settings = read_settings("eval", arguments.words)
    is_trained, policy = "checkpoint" in settings, take_policy(settings)
    if (output := settings.pop("output", None)) is not None:
        _check_result_file(output, settings)
    plot, show = settings.pop("plot", None), settings.pop("show", None)
    _check_plot(plot, show, settings)

    with stdout.status("Starting") as status:  # it draws only on a terminal
        # It imports torch, which a mistake in the command line should not wait for.
        from rltool.trainers.evaluation.judging import evaluate

        result = evaluate(
            policy,
            on_episode=lambda number, count: status.update(f"Episode {number:,} of {count:,}"),
            **settings,
        )
    _say_scores(result, is_trained)
    if (video := settings.get("video")) is not None:
        filmed = settings.get("video_episodes") or 1
        more = " (video_episodes= takes more)" if filmed < len(result.returns) else ""
        say(f"Filmed {counted(filmed, 'episode')} in {video}{more}")
    if "trace" in settings:
        say(f"Traced {counted(sum(result.lengths), 'step')} in {settings['trace']}")
    if "run_dir" in settings:
        say(f"Kept as a run in {settings['run_dir']}, for rltool compare")
    if output is not None:
        write_json(output, result.as_dict())
        say(f"Saved in {output}")
    if plot is not None:
        _plot(settings["trace"], plot, show)
    return 0


def _check_result_file(output: Path, settings: dict[str, Any]) -> None:
    check_output(output, "output", _is_a_result)
    taken = {
        settings[key].resolve(): key
        for key in ("video", "trace", "plot", "run_dir")
        if key in settings
    }
    if "run_dir" in settings:
        taken |= {(settings["run_dir"] / name).resolve(): "run_dir" for name in _OF_A_RUN}
    if key := taken.get(output.resolve()):
        raise UsageError(f"output= and {key}= both name {output}. Give each its own file.")


def _check_plot(plot: Path | None, show: object, settings: dict[str, Any]) -> None:
    if plot is None:
        if show is not None:
            raise UsageError("show= chooses what a plot draws. Add trace=steps.csv plot=steps.png")
        return
    if "trace" not in settings:
        raise UsageError("plot= draws a trace. Add trace=steps.csv")
    if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UsageError(f"plot= takes a file that ends in .png, .svg or .pdf, not {plot}.")
    check_output(plot, "plot")
    require_extra("compare", "matplotlib", "Plotting")


def _plot(trace: Path, plot: Path, show: list[str] | None) -> None:
    from rltool.experiments.trace_plot import plot_trace

    left_out = plot_trace(trace, plot, show)
    say(f"Plotted the first episode in {plot}")
    if left_out:
        say(f"It has no room for {listed(left_out)}. show= chooses the columns.")


def _is_a_result(file: Path) -> bool:
    try:
        result = json.loads(file.read_bytes())
    except ValueError:
        return False
    return isinstance(result, dict) and "returns" in result and "status" not in result


def _say_scores(result: "Evaluation", is_trained: bool) -> None:
    episodes, intervals = len(result.returns), result.intervals
    say_mean_return(result.mean_return, result.std_return, episodes)
    if intervals[RETURN] is not None:
        say(f"The 95% interval of the mean is {_span(intervals[RETURN])}.")
    actions = "deterministic" if result.deterministic else "sampled"
    if episodes > 1:
        ends = _span((min(result.returns), max(result.returns)))
        say(f"Returns ran from {ends}{f', with {actions} actions' if is_trained else ''}.")
    elif is_trained:
        say(f"The actions were {actions}.")
    say(f"The env was {printable(result.env)}.")
    if result.agent_returns:
        print_table((name, format_return(mean)) for name, mean in result.agent_returns.items())
    means = result.metrics
    print_outcomes(means, lambda name: _share(means[name], intervals[name]))
    rows = [
        (printable(name), format_return(mean), _span(intervals[name]), _reduction(name, result))
        for name, mean in means.items()
        if name != RETURN and not is_outcome(name)
    ]
    print_table(rows[:_MOST_METRICS], ("metric", "mean", "95% interval", "of an episode"))
    if len(rows) > _MOST_METRICS:
        say(f"output=FILE has these and {len(rows) - _MOST_METRICS:,} more.")
    if result.capped_episodes:
        say(
            f"{result.capped_episodes} of {episodes} did not end, and were cut off at the cap of"
            f" {result.max_episode_steps:,} steps. max_episode_steps= changes it."
        )


def _reduction(name: str, result: "Evaluation") -> str:
    """A number's last step is easily taken for its mean, so the table says which it is."""
    kinds = {metric_name(key): kind for key, kind in result.reductions.items()}
    return "" if name == LENGTH else kinds.get(name, "last step")


def _share(mean: float, ends: tuple[float, float] | None) -> str:
    return f"{mean:.1%}" + (f" ({ends[0]:.1%} to {ends[1]:.1%})" if ends else "")


def _span(ends: tuple[float, float] | None) -> str:
    return "" if ends is None else " to ".join(map(format_return, ends))
