"""`rltool check`."""

from argparse import Namespace
from typing import TYPE_CHECKING, Any

from rltool.cli.commands import config_dir_flags
from rltool.cli.output import counted, format_return, print_command, print_table, say
from rltool.cli.status import FAILED
from rltool.config.arguments import split_argument
from rltool.config.catalog import Catalog
from rltool.config.composer import Composer
from rltool.config.composition import hydra_errors_explained
from rltool.config.overrides import parse_override
from rltool.config.plain import as_dict
from rltool.envs import EnvSettings
from rltool.errors import UsageError
from rltool.metrics import is_rate, printable
from rltool.settings import Count, Natural, convert
from rltool.storage.flat import spell

if TYPE_CHECKING:
    from rltool.trainers.checkup import Report

_OWN_KEYS = {"steps": Count, "seed": Natural}
_DEAR_STEP_S = 0.002  # about what an update of XQC takes
_FRUGAL = {"rainbow": "Rainbow", "xqc": "XQC"}  # with steps; at most one fits an env
_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold"}


def run(arguments: Namespace) -> int:
    env_words, options = _split(arguments.words)
    overrides = [parse_override(word, sweeping=False) for word in (*env_words, "preset=none")]
    config = Composer(Catalog(arguments.config_dirs)).compose(overrides).config
    with hydra_errors_explained():
        settings = EnvSettings.of(as_dict(config, resolve=True, throw_on_missing=True)["env"])

    # It imports torch, which a mistake in the command line should not wait for.
    from rltool.trainers.checkup import check_env

    report = check_env(settings, **options)
    _print_findings(report)
    print_table(_summary(report))
    if any(finding.severity == "error" for finding in report.findings):
        return FAILED
    words = _with_settings(env_words, report.advised_settings)
    flags = config_dir_flags(arguments.config_dirs)
    agent = "ppo" if "ppo" in report.agents or report.takes_turns else report.agents[-1]
    if report.hindsight_words and (replaying := {"dqn", "xqc"} & {*report.agents}):
        agent, words = replaying.pop(), [*report.hindsight_words, *words]
    elif _steps_are_dear(report) and (frugal := _FRUGAL.keys() & {*report.agents}):
        agent = frugal.pop()
        say(f"\nThis env's steps take longer than learning, and {_FRUGAL[agent]} needs few.")
    say("\nStart with:")
    print_command("rltool", "train", f"agent={agent}", *words, *flags)
    return 0


def _steps_are_dear(report: "Report") -> bool:
    play = report.play
    return play is not None and play.seconds > _DEAR_STEP_S * play.timesteps


def _split(words: list[str]) -> tuple[list[str], dict[str, Any]]:
    """The words that describe the env, and the check's own settings."""
    env_words, options = [], {}
    for word in words:
        key = split_argument(word)[0].lstrip("+")
        if key in _OWN_KEYS:
            options[key] = convert(
                parse_override(word, sweeping=False).value(), _OWN_KEYS[key], key
            )
        elif key.partition(".")[0] == "env":
            env_words.append(word)
        else:
            raise UsageError(
                f"rltool check has no setting {key!r}. It takes env=, env.KEY=, steps= and seed=."
            )
    if not any(word.lstrip("+").startswith(("env=", "env.id=")) for word in env_words):
        raise UsageError("Say which env to check: rltool check env=my_env.py:MyEnv")
    return env_words, options


def _with_settings(env_words: list[str], settings: dict[str, Any]) -> list[str]:
    """They take the place of what was typed for the same keys."""
    advised = {f"env.{key}": spell(value) for key, value in settings.items()}
    kept = [word for word in env_words if split_argument(word)[0].lstrip("+") not in advised]
    return kept + [f"{key}={value}" for key, value in advised.items()]


def _print_findings(report: "Report") -> None:
    for finding in report.findings:
        say((f"{finding.severity}: ", _STYLES[finding.severity]), finding.problem)
        if finding.remedy:
            say("  ", finding.remedy)
    if not report.findings:
        say(("No problems found.", "bold green"))
    say()


def _metric_lines(report: "Report") -> list[str]:
    if report.play is None:
        return []
    seen, reduced, means = report.play.sightings, report.play.env.reduced_metrics, report.metrics
    lines = []
    for name in seen.given:
        line = f"{printable(name)} {format_return(means[name])}"
        if name in reduced:
            line += f" ({reduced[name]} over an episode)"
        elif not is_rate(name):
            line += " (at an episode's last step)"
        if (count := seen.at_ends[name]) < seen.episodes:
            others = "count as failures" if is_rate(name) else "are left out"
            line += f", from {count:,} of the episodes; the others {others}"
        lines.append(line)
    absent = ", in no episode's last step: env.metrics can take it" if seen.episodes else ""
    return lines + [printable(name) + absent for name in seen.only_on_the_way]


def _summary(report: "Report") -> list[tuple[str, str]]:
    rows = [("spaces", line) for line in report.spaces]
    rows += [("networks see", line) for line in report.treatments]
    if play := report.play:
        played = f"{counted(play.timesteps, 'step')}, {counted(len(play.ends), 'episode')}"
        if report.mean_return is not None:
            played += f", mean return {format_return(report.mean_return)}"
        rows += [
            ("random play", played),
            *(("metric", line) for line in _metric_lines(report)),
            ("speed", f"{play.timesteps / play.seconds:,.0f} steps/s, {play.env.num_envs} at once"),
            ("exact resume", report.exact_resume),
        ]
    by_self_play = "; and by self-play, any that fits one player" * report.takes_turns
    return [*rows, ("agents that fit", ", ".join(report.agents) + by_self_play)]
