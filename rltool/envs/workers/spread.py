"""A batch of plain Gymnasium envs, spread over processes that step them at the same time."""

import multiprocessing
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper

from rltool.arrays import Observation
from rltool.envs.adapters.copies import End, Infos
from rltool.envs.adapters.serial import SerialEnvs
from rltool.envs.snapshots import NoSnapshot, Snapshots
from rltool.envs.snapshots.local_states import AttributeDigest, LocalStates, Tables
from rltool.envs.workers.giving_way import Balance
from rltool.envs.workers.in_worker import Maker, shared_arrays
from rltool.envs.workers.worker import Worker
from rltool.storage.search_path import children_start_safely


class SpreadEnvs(SerialEnvs):
    """This process is one of the `processes`, with `first` and the copies that follow it.

    With `processes=None` each copy has a worker, and `first` only shows what they are like.
    `makers` has a function for each row. Snapshots do not depend on the number of processes.
    `gives_way` is for copies that share no state with their process, and so can be moved.
    """

    _vectorization = "workers"

    def __init__(
        self,
        first: gymnasium.Env[Any, Any],
        makers: Sequence[Maker],
        processes: int | None,
        start_method: str | None = None,
        gives_way: bool = False,
    ) -> None:
        count = len(makers)
        super().__init__([first], count)
        cuts = [0, *range(count + 1)]
        if processes is not None:
            cuts = [count * index // processes for index in range(processes + 1)]
        own, *others = (range(*pair) for pair in pairwise(cuts))
        self._has_own = bool(own)
        self._balance = Balance(count / len(own)) if gives_way else None
        self._workers: list[Worker] = []
        self.snapshots = _SpreadSnapshots(self.envs if own else [], self._workers)
        try:
            if not own:
                first.close()  # a simulator may allow one a process, and a fork would inherit it
            if others:
                with children_start_safely():
                    self._start_workers(others, makers, start_method, spins=self._has_own)
            self._local.extend([make() for make in makers[1 : own.stop]])
            for worker in self._workers:
                worker.answer()
        except BaseException:
            self.close()
            raise

    def _start_workers(
        self, shares: list[range], makers: Sequence[Maker], start_method: str | None, spins: bool
    ) -> None:
        context = multiprocessing.get_context(start_method or _usual_start_method())
        action = (self.num_envs, self.actions.size), self.actions.dtype
        shared = shared_arrays(self.num_envs, [action, ((self.num_envs,), float), *self._formats])
        _, self._action, self.rewards, *reached = shared.arrays()
        self.reached = tuple(reached)
        for rows in shares:
            # Unless it is forked, a worker gets them by pickle, and settings may hold lambdas.
            own_makers = [CloudpickleWrapper(makers[row]) for row in rows]
            self._workers.append(Worker(context, own_makers, rows, shared, self._when, spins))

    @property
    def processes(self) -> int:
        return len(self._workers) + self._has_own

    @property
    def info(self) -> Any:
        return self._local.info if self._has_own else self._workers[0].call("latest_info")

    def step_infos(self) -> list[Mapping[Any, Any]]:
        own = super().step_infos() if self._has_own else []
        return own + [info for worker in self._workers for info in worker.call("step_infos")]

    def latest_numbers(self, row: int) -> dict[str, float]:
        """The rest of an `info` may not pickle, so it stays in the worker."""
        worker = next((each for each in self._workers if row in each.rows), None)
        return worker.call("latest_numbers", row) if worker else self._local.latest_numbers(row)

    def _reset(self, seeds: list[int] | None) -> tuple[Observation, Mapping[str, Any]]:
        if not self._workers:
            return super()._reset(seeds)
        arguments = seeds, self.actions, self._wanted_keys()
        for worker in self._workers:
            worker.ask("restart", *arguments)
        infos = self._local.reset(*arguments, self.reached) if self._has_own else {}
        for worker in self._workers:
            infos |= worker.answer()
        return tuple([part.copy() for part in self.reached]), self._by_key(infos)

    def _step_copies(self, action: np.ndarray) -> tuple[Infos, dict[int, End]]:
        if not self._workers:
            return super()._step_copies(action)
        self._action[...] = action
        for worker in self._workers:
            worker.ask_to_step(self._steps)
        began = time.perf_counter()
        infos, ends = (
            self._local.step(action, self.reached, self.rewards) if self._has_own else ({}, {})
        )
        own_done = time.perf_counter()
        for worker in self._workers:
            if news := worker.answer():
                infos |= news[0]
                ends |= news[1]
        balance = None if self.step_timeout_s else self._balance  # A move could run out of time.
        if balance and balance.changes_after(began, own_done, time.perf_counter()):
            self._move_copies(balance)
        return infos, ends

    def _cut_off_in_copies(self, rows: Sequence[int]) -> None:
        if self._has_own:
            super()._cut_off_in_copies(rows)
        for worker in self._workers:
            worker.call("cut_off_episodes", rows)

    def _move_copies(self, balance: Balance) -> None:
        try:
            for worker in self._workers:
                worker.rest(balance.rests)
            balance.note_moved()
        except NoSnapshot:
            self._balance = None

    def _culprit(self, error: BaseException) -> str:
        named = (worker.culprit_of(error) for worker in self._workers)
        return next(filter(None, named), None) or super()._culprit(error)

    def _use_mask_method(self) -> None:
        super()._use_mask_method()
        for worker in self._workers:
            worker.call("use_mask_method")

    def attribute(self, name: str) -> Any:
        if self._has_own:
            return super().attribute(name)
        is_method, value = self._workers[0].call("look_up", name)
        return partial(self._workers[0].call, "call_method", name) if is_method else value

    def for_each_copy(self, function: Callable[[Any], Any]) -> list[Any]:
        results = super().for_each_copy(function) if self._has_own else []
        for worker in self._workers:
            results += worker.call("for_each_copy", function)
        return results

    def render(self) -> Any:
        return super().render() if self._has_own else self._workers[0].call("render")

    def close(self) -> None:
        # The shared memory goes with its last view.
        self._action, self.rewards, self.reached = np.empty(0), np.empty(0), ()
        with ExitStack() as stack:  # each is closed, whatever the others raise
            for worker in self._workers:
                worker.ask_to_close()
                stack.callback(worker.end)
            if self._has_own:
                super().close()


class _SpreadSnapshots(Snapshots):
    """Has a pickle for each copy, and the global random streams of each worker."""

    def __init__(self, own: list[Any], workers: list[Worker]) -> None:
        super().__init__(lambda: own)
        self._states, self._own, self._workers = LocalStates(lambda: own), own, workers

    def _survey(self) -> list[AttributeDigest]:
        digests = self._states.survey()
        return digests + [each for worker in self._workers for each in worker.call("survey")]

    def _save(self, known: Tables) -> tuple[Any, list[AttributeDigest]]:
        (states, digests), streams = self._states.save(known), {}
        for worker in self._workers:
            own_states, own_digests, streams[worker.rows.start] = worker.call("save", known)
            states += own_states
            digests += own_digests
        return (states, streams), digests

    def _prepare(self, states: Any) -> None:
        self._states.prepare(states[0][: len(self._own)])
        for worker in self._workers:
            worker.call("prepare", states[0][worker.rows.start : worker.rows.stop])

    def _commit(self, states: Any) -> None:
        self._states.commit()
        for worker in self._workers:
            worker.call("commit", states[1].get(worker.rows.start))


def _usual_start_method() -> str:
    """The process's own, unless it is one like joblib's, which cannot pass shared memory on."""
    if (method := multiprocessing.get_start_method()) in ("fork", "forkserver", "spawn"):
        return method
    return "fork" if sys.platform == "linux" else "spawn"
