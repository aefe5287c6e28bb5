"""Runs a search in as many processes as were asked for."""

import logging
import multiprocessing
import signal
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection

import torch

from rltool.backends.threads import usable_cores
from rltool.experiments.edits import check_code_unchanged
from rltool.experiments.gpus import gpus_in_turn, keep_to_gpu
from rltool.experiments.termination import terminate_own_process
from rltool.experiments.tuning.plan import Plan
from rltool.experiments.tuning.result import Result, conclude
from rltool.experiments.tuning.search import Listener, Search
from rltool.experiments.tuning.ties import note_on_ties
from rltool.stdio import outlast_lost_output


def tune(plan: Plan, listener: Listener) -> Result:
    """Starts the study in the plan's directory, or goes on with the one that is there."""
    if not plan.pools_code:
        check_code_unchanged(plan.runs, "study")
    search = Search(plan, listener)
    listener.started(plan, len(search.study.statuses()))
    with _other_workers(plan, listener):
        finalists = search.run()
    return conclude(
        plan, finalists, Counter(search.study.statuses()), note_on_ties(plan, search.study)
    )


@contextmanager
def _other_workers(plan: Plan, listener: Listener) -> Iterator[None]:
    share = max(1, usable_cores() // plan.settings.workers)
    context = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(share)
        # Closed however this process ends, even by a kill, which tells the others to leave.
        lifeline, held_end = context.Pipe(duplex=False)
        stack.enter_context(lifeline)
        # This process takes the first GPU unasked.
        for gpu in gpus_in_turn(plan.settings.workers, (plan.start, plan.space))[1:]:
            worker = context.Process(target=_work, args=(plan, listener, lifeline, share, gpu))
            worker.start()
            stack.callback(worker.join)
            stack.callback(held_end.close)
        with held_end:
            yield


def _work(
    plan: Plan, listener: Listener, lifeline: Connection, threads: int, gpu: str | None
) -> None:
    keep_to_gpu(gpu)
    outlast_lost_output()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C arrives through the lifeline
    signal.signal(signal.SIGTERM, lambda *_: None)  # between runs, the search looks at it itself
    threading.Thread(target=_stop_when_closed, args=(lifeline,), daemon=True).start()
    torch.set_num_threads(threads)
    try:
        with suppress(KeyboardInterrupt):
            Search(plan, listener, partial(_is_closed, lifeline, 0)).run()
    except Exception as error:  # if it is everyone's, the first process shows it in full
        logging.getLogger("rltool").warning("A worker has stopped: %r", error)


def _is_closed(lifeline: Connection, seconds_to_wait: float | None) -> bool:
    try:
        return lifeline.poll(seconds_to_wait)
    except BrokenPipeError:  # as Windows says it
        return True


def _stop_when_closed(lifeline: Connection) -> None:
    """On this signal a trainer saves and stops, even in the middle of an evaluation."""
    _is_closed(lifeline, None)
    terminate_own_process()
