"""`rltool train -m`."""

from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rltool.cli.commands import config_dir_flags
from rltool.cli.output import counted, print_command, say
from rltool.cli.status import FAILED, INTERRUPTED, MISUSED
from rltool.cli.sweep_display import SweepDisplay
from rltool.cli.sweep_report import print_failures, print_scores
from rltool.config.sweeps import Sweep, SweepDraft, blamed_on
from rltool.errors import UsageError
from rltool.experiments.edits import check_code_unchanged, without_pool_word
from rltool.experiments.outcomes import RunOutcome
from rltool.experiments.problems import exclusive_setting
from rltool.experiments.sweeping.board import Board
from rltool.experiments.sweeping.choice import open_launcher
from rltool.experiments.sweeping.launcher import INTERRUPTION, Ending, Launcher


def run(arguments: Namespace) -> int:
    words, pools_code = without_pool_word(arguments.words)
    draft = SweepDraft(words, arguments.config_dirs)
    if arguments.cfg:
        print("---\n".join(each.job.as_yaml() for each in draft.checked().jobs), end="")
        return 0
    with closing(open_launcher(draft.launcher, len(draft))) as launcher:
        sweep = draft.checked()
        if not pools_code:
            runs = (Path(each.job.config["run_dir"]) for each in sweep.jobs)
            check_code_unchanged(runs, "hydra.sweep.dir")
        endings = _prepare(sweep, launcher, draft.launcher)
        if len(endings) < len(sweep.jobs):
            endings = _run_the_rest(sweep, endings, launcher)
        else:
            say(f"Every job in {sweep.directory} has already finished.")
    say()
    print_scores(sweep.jobs, endings)
    print_failures(sweep.jobs, endings)
    every = [endings.get(index, INTERRUPTION) for index in range(len(sweep.jobs))]
    _suggest_next(sweep, every, arguments, pools_code)
    return max(map(_exit_status, every))


def _prepare(sweep: Sweep, launcher: Launcher, options: Mapping[str, Any]) -> dict[int, Ending]:
    """Refuses what cannot run, and returns the jobs that finished before."""
    # These import torch, which the launcher's start should not wait for.
    from rltool.envs import EnvSettings
    from rltool.trainers.setup.env_config import is_made_once, is_one_a_process
    from rltool.trainers.setup.resuming import finished_summary

    envs = [(env := each.job.config["env"]) and EnvSettings.of(env) for each in sweep.jobs]
    exclusive = [found for each in sweep.jobs if (found := exclusive_setting(each.job.config))]
    if len(exclusive) > 1 and not launcher.runs_here:
        _check_one_at_a_time(exclusive[0], options)
        launcher.use_each_process_once()  # whose end releases whatever the env's close did not
    launcher.spread_over_gpus([each.job.config for each in sweep.jobs])
    endings = {}
    for index, (each, env) in enumerate(zip(sweep.jobs, envs, strict=True)):
        with blamed_on(each.varied):
            if env and is_one_a_process(env) and len(sweep.jobs) > 1:
                launcher.use_each_process_once()
            # Such a config is complete only once its env is made, so the job looks for itself.
            is_complete = not (env and is_made_once(env))
            if is_complete and (summary := finished_summary(each.job.config)):
                endings[index] = Ending(RunOutcome.of(summary), summary)
    return endings


def _check_one_at_a_time(setting: str, options: Mapping[str, Any]) -> None:
    """Those are joblib's limit and Slurm's. submitit's local launcher has none."""
    limit = next((key for key in ("n_jobs", "array_parallelism") if key in options), None)
    if limit is None or options[limit] != 1:
        remedy = f"Set hydra.launcher.{limit}=1" if limit else "Leave hydra/launcher out."
        raise UsageError(
            f"{setting} allows one copy of the env at a time, and this launcher would run "
            f"jobs side by side. {remedy}"
        )


def _run_the_rest(
    sweep: Sweep, finished: dict[int, Ending], launcher: Launcher
) -> dict[int, Ending]:
    from rltool.cli.sweep_task import Task

    with _board_in(sweep.directory) as board:
        skipped = f", and skipping {len(finished)} that finished before" if finished else ""
        count = counted(len(sweep.jobs) - len(finished), "job")
        say(f"Running {count} in {sweep.directory}{skipped}")
        with closing(SweepDisplay(sweep.jobs, finished, board)) as display:
            post = display.heard if launcher.runs_here else board.post
            tasks = {
                index: Task(each.job.config, partial(post, index))
                for index, each in enumerate(sweep.jobs)
                if index not in finished
            }
            with suppress(KeyboardInterrupt):
                launcher.run(tasks, sweep.directory, display)
    return display.endings


@contextmanager
def _board_in(directory: Path) -> Iterator[Board]:
    """In the sweep's folder, which a cluster's nodes can reach too."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        scratch = TemporaryDirectory(prefix=".progress-", dir=directory, ignore_cleanup_errors=True)
    except OSError as error:
        raise UsageError(
            f"Cannot write to {directory}: {error.strerror}. Choose another hydra.sweep.dir."
        ) from None
    with scratch as folder:
        yield Board(Path(folder))


def _suggest_next(
    sweep: Sweep, endings: list[Ending], arguments: Namespace, pools_code: bool
) -> None:
    finished = [each.summary for each in endings if each.outcome.score is not None]
    if len(finished) < len(endings):
        if any(each.is_interruption for each in endings):
            say("\n", ("Interrupted.", "bold yellow"), " To go on:")
        else:
            say("\nTo try the failed jobs again:")
        flags = config_dir_flags(arguments.config_dirs)
        place = [] if sweep.is_named else [f"hydra.sweep.dir={sweep.directory}"]
        print_command("rltool", "train", "-m", *flags, *arguments.words, *place)
    if finished:
        say("\nNext:")
        print_command("rltool", "compare", str(sweep.directory), *(["pool=code"] * pools_code))
        print_command("tensorboard", "--logdir", str(sweep.directory))


def _exit_status(ending: Ending) -> int:
    if ending.outcome.score is not None:
        return 0
    if ending.is_interruption:
        return INTERRUPTED
    return MISUSED if ending.is_refusal else FAILED
