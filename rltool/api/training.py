"""`rltool.train`: the command, as a function."""

import logging
import os
import signal
from collections.abc import Iterable
from typing import Any

from rltool.api.notebook import NotebookDisplay, is_in_notebook
from rltool.api.run import Run
from rltool.cli.output import stdout
from rltool.cli.train import about, report, train_on_display
from rltool.config.jobs import Job, compose_job
from rltool.config.overrides import SeveralValues
from rltool.errors import UsageError
from rltool.storage.objects import holding, why_not_kept
from rltool.trainers import train as train_config


def train(
    *words: str,
    quiet: bool = False,
    config_dirs: Iterable[str | os.PathLike[str]] = (),
    **settings: Any,
) -> Run:
    """Does what `rltool train` does with these words, and returns the run.

    `settings` are the same keys, with dicts for sections, and win over the words. Where a word
    names a class, they take the class, a function, or for an env or a callback the object.
    After Ctrl-C the run is saved and returned, with "interrupted" as the summary's status.
    """
    with holding():
        job = _compose(words, config_dirs, settings)
        summary = train_config(job.config) if quiet else _train_shown(job)
    if summary["run_dir"] is not None and not quiet:  # Under torchrun, only the first rank has one.
        with stdout:  # In a notebook, this makes one output of all the lines.
            report(summary, job.config)
    for key, reason in why_not_kept(job.config).items():
        logging.getLogger("rltool").warning(
            "The run keeps no copy of %s, since %s. Another process must be given it again.",
            *(key, reason),
        )
    if summary["status"] == "interrupted" and summary["reason"] != "SIGINT":
        raise SystemExit(128 + signal.Signals[summary["reason"]])  # The process was told to end.
    return Run(summary["run_dir"], summary, trust=job.config["trust"])


def _compose(words: tuple[Any, ...], config_dirs: Any, settings: dict[str, Any]) -> Job:
    for word in words:
        if not isinstance(word, str):
            raise UsageError(
                f'rltool.train takes words such as "agent=sac", not a {type(word).__name__}. Give '
                "it as a keyword, as in env=MyEnv, or unpack a dict of settings with **."
            )
        if word.startswith("-"):
            raise UsageError(
                f"rltool.train takes no {word}. For a sweep call it in a loop, and for a folder "
                "of configs give config_dirs=[DIR]."
            )
    folders = [config_dirs] if isinstance(config_dirs, str | os.PathLike) else config_dirs
    try:
        return compose_job(words, [os.fspath(each) for each in folders], settings)
    except SeveralValues as error:
        raise UsageError(
            f"{error.key}={error.value} gives several values. Call rltool.train once for each, or "
            f"for a list write {error.key}=[{error.value}]."
        ) from None


def _train_shown(job: Job) -> dict[str, Any]:
    if is_in_notebook():
        return train_config(job.config, NotebookDisplay(about(job)))
    return train_on_display(job)
