"""`rltool train`."""

import signal
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

from rltool.cli.output import (
    format_return,
    print_command,
    print_outcomes,
    print_table,
    say,
    say_mean_return,
)
from rltool.config.jobs import Job, compose_job
from rltool.envs.adapters.isaac_loaders import start_isaaclab_app
from rltool.errors import UsageError
from rltool.metrics import LENGTH, RETURN, Objective, is_outcome, printable
from rltool.storage.endings import with_fields_from_released_text
from rltool.storage.eval_env import evaluated_env
from rltool.storage.flat import budget_of

_MOST_METRICS = 10


def run(arguments: Namespace) -> int:
    if arguments.multirun:
        from rltool.cli import sweep

        return sweep.run(arguments)
    start = None if arguments.cfg else _start_simulator
    job = compose_job(arguments.words, arguments.config_dirs, before_torch=start)
    if arguments.cfg:
        print(job.as_yaml(), end="")
        return 0
    summary = train_on_display(job)
    if summary["run_dir"] is not None:  # under torchrun, only the first rank has one
        report(summary, job.config)
    # As a shell reports a process that the signal has ended.
    return 128 + signal.Signals[summary["reason"]] if summary["status"] == "interrupted" else 0


def _start_simulator(config: dict[str, Any]) -> None:
    """Settings that are in doubt are left to the check, and the start is then the loader's."""
    env, trainer = config.get("env"), config.get("trainer")
    if not (isinstance(env, dict) and isinstance(trainer, dict)):
        return
    if not str(env.get("id")).startswith("isaaclab/"):
        return
    kwargs = env.get("kwargs") or {}
    headless, films = trainer.get("headless", True), trainer.get("eval_video", False)
    if (
        isinstance(kwargs, dict)
        and "${" not in str(kwargs)
        and type(headless) is type(films) is bool
    ):
        mode = "human" if not headless else "rgb_array" if films else None
        with suppress(UsageError):  # the loader says what is missing
            start_isaaclab_app(kwargs, mode)


def train_on_display(job: Job) -> dict[str, Any]:
    # Both import torch, which a mistake in the command line should not wait for.
    from rltool.cli.displays import display
    from rltool.trainers import train

    with display(about(job)) as watcher:
        return train(job.config, watcher)


def about(job: Job) -> dict[str, str]:
    """The lines that composing adds to the list of what was built."""
    return {"preset": job.preset_label} | ({"experiment": job.experiment} if job.experiment else {})


def report(summary: dict[str, Any], config: dict[str, Any]) -> None:
    say()
    is_interrupted = summary["status"] == "interrupted"
    is_stopped = summary["status"] == "stopped"
    (setting, budget), unit = budget_of(config["trainer"]), summary.get("unit", "steps")
    if summary.get("skipped"):
        advice = "" if is_stopped else f" A larger {setting} extends it."
        say(f"This run is finished already.{advice}")
    if is_stopped:
        say(f"Stopped early: {summary['reason']}.")
    say(
        ("Interrupted after", "bold yellow") if is_interrupted else ("Trained for", "bold green"),
        f" {summary['timesteps']:,} {unit} in {summary['train_s']:,.1f} s",
        f" ({summary['steps_per_s']:,.0f} {unit}/s, {summary['backend']} backend).",
    )
    if summary["mean_return"] is not None:
        if is_interrupted:
            say("The latest evaluation, before that:")
        _report_returns(summary)
        _report_metrics(summary)
        if evaluated_env(config).get("opponent") == "random":
            say("That is against random moves. eval_env.opponent= names a stronger opponent.")
        if _falls_far_short_of_training(summary, config):
            say(
                f"Training's latest episodes scored {format_return(summary['training_return'])}. "
                "A policy that always takes its likeliest action can get stuck; "
                "rltool eval samples the actions with deterministic=false."
            )
    elif "unit" in summary:
        _report_metrics(summary)
    say(f"Saved in {summary['run_dir']}\n\nNext:")
    if is_interrupted:
        print_command("rltool", "train", f"resume={summary['run_dir']}")
    elif is_stopped:
        overrides = _to_go_on(summary, setting, budget)
        print_command("rltool", "train", f"resume={summary['run_dir']}", *overrides)
    if not config["env"]:
        print_command("rltool", "export", f"checkpoint={summary['run_dir']}", "output=policy.onnx")
    for name in summary.get("agents", [""]) if config["env"] else ():
        print_command("rltool", "eval", f"checkpoint={Path(summary['run_dir'], name)}")
    print_command("tensorboard", "--logdir", summary["run_dir"])


def _falls_far_short_of_training(summary: dict[str, Any], config: dict[str, Any]) -> bool:
    """By a third, and by more than chance. Another task or a cut episode explains that itself."""
    trained, interval = summary.get("training_return"), summary.get("interval")
    env = config.get("env") or {}
    has_other_task = config.get("eval_env") or env.get("curriculum") or env.get("randomize")
    is_cut = summary.get("capped_episodes") and config["trainer"].get("eval_max_episode_steps")
    if not summary.get("can_sample") or has_other_task or is_cut:
        return False
    if trained is None or interval is None:
        return False
    scored = summary["mean_return"]
    return interval[1] < trained and trained - scored > max(abs(trained), abs(scored)) / 3


def _to_go_on(summary: dict[str, Any], setting: str, budget: int) -> list[str]:
    """The overrides with which a stopped run goes on."""
    rule = with_fields_from_released_text(summary).get("stop_rule")
    words = [f"{rule}=null"] if rule else []
    if summary["timesteps"] >= budget:
        words.append(f"{setting}={2 * summary['timesteps']}")
    return words


def _report_metrics(summary: dict[str, Any]) -> None:
    objective, means = Objective.of(summary), summary.get("metrics", {})
    hidden = {RETURN} if objective.metric == LENGTH else {RETURN, LENGTH}
    hidden |= set(filter(is_outcome, means))
    print_outcomes(means, lambda name: f"{means[name]:.1%}")
    names = sorted((x for x in means if x not in hidden), key=lambda x: x != objective.metric)
    if names:
        print_table((printable(x), format_return(means[x])) for x in names[:_MOST_METRICS])
    if len(names) > _MOST_METRICS:
        say(f"summary.json has {len(names) - _MOST_METRICS:,} more.")
    best = objective.value_in(summary.get("best_metrics", {}))
    if objective != Objective() and best is not None:
        say(f"The best checkpoint, chosen for {objective}, has {format_return(best)}.")


def _report_returns(summary: dict[str, Any]) -> None:
    if "agents" in summary:
        rows = [
            [name, *(format_return(each[key]) for key in ("mean_return", "std_return"))]
            for name, each in summary["agents"].items()
            if each["mean_return"] is not None
        ]
        print_table(rows, ["agent", "mean return", "std"])
        return
    say_mean_return(summary["mean_return"], summary["std_return"], summary["episodes"])
    if by_agent := summary.get("agent_returns"):
        print_table([name, format_return(mean)] for name, mean in by_agent.items())
    if capped := summary["capped_episodes"]:
        say(f"{capped} of them did not end, and were cut off at the step cap.")
