"""Where the training loop's time goes: the env, matrix products, and all else.

It is the time of the main thread, so work that other cores do meanwhile is not counted twice.
"""

import time
from collections import Counter
from collections.abc import Callable
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from measure import arguments_for
from rltool.backends.native import chain, program
from rltool.cli.process import tune_process
from rltool.config.jobs import compose_job
from rltool.envs.adapters import copies
from rltool.envs.workers import channel
from rltool.trainers import SequentialTrainer, train
from workloads import Workload

_REPEATS = 10


def measure_shares(workload: Workload) -> dict[str, float]:
    tune_process()
    stopwatch = _Stopwatch()
    programs = _time_programs(stopwatch)
    _time_envs(stopwatch, is_atari=workload.network == "nature-cnn")
    with TemporaryDirectory() as folder:
        arguments = [*arguments_for(workload), "device=cpu"]
        arguments += ["trainer.eval_max_episode_steps=1", f"run_dir={folder}"]
        train_s = train(compose_job(arguments).config)["train_s"]
    for each in programs:
        if runs := stopwatch.seconds["runs", each]:
            stopwatch.seconds[each] += runs * _seconds(each, each.table) / _REPEATS
    products_s = sum(stopwatch.seconds[each] * _share_of_products(each) for each in programs)
    env, products = stopwatch.seconds["env"] / train_s, products_s / train_s
    return {"env": env, "products": products, "rest": 1 - env - products}


class _Stopwatch:
    """It counts from the start of the trainer's loop to its end."""

    def __init__(self) -> None:
        self.seconds: Counter[Any] = Counter()
        self._running: Counter[Any] = Counter()
        run_loop = SequentialTrainer.train

        def counted_loop(trainer: SequentialTrainer) -> Any:
            self._running.clear()
            summary = run_loop(trainer)
            self.seconds = self._running.copy()
            return summary

        SequentialTrainer.train = counted_loop

    def counted(self, function: Callable[[], Any], label: Any) -> Callable[[], Any]:
        def call() -> Any:
            self._running[label] += 1
            return function()

        return call

    def timed(self, function: Callable[..., Any], label: Any) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            began = time.perf_counter()
            result = function(*arguments, **options)
            self._running[label] += time.perf_counter() - began
            return result

        return call


def _time_envs(stopwatch: _Stopwatch, is_atari: bool) -> None:
    """The outermost step and reset of each copy in this process, and the wait for the others."""
    channel.Bell.wait = stopwatch.timed(channel.Bell.wait, "env")
    extend = copies.Copies.extend

    def extend_timed(self: copies.Copies, envs: list[Any]) -> None:
        for env in envs:
            env.step, env.reset = (stopwatch.timed(each, "env") for each in (env.step, env.reset))
        extend(self, envs)

    copies.Copies.extend = extend_timed
    if is_atari:
        from ale_py.vector_env import AtariVectorEnv

        AtariVectorEnv.step = stopwatch.timed(AtariVectorEnv.step, "env")
        AtariVectorEnv.reset = stopwatch.timed(AtariVectorEnv.reset, "env")


def _time_programs(stopwatch: _Stopwatch) -> list[program.Program]:
    programs, build = [], program.Program.__init__

    def build_timed(self: Any, recording: Any, library: Any, threads: int) -> None:
        build(self, recording, library, threads)
        self.run_untimed, self._execute = library.run, stopwatch.timed(library.run, self)
        programs.append(self)

    include, finish = chain.Chain.run_program, chain.Chain.finished

    def include_marked(self: Any) -> None:
        include(self)
        self.runs_program = True

    def finish_counted(self: Any) -> Any:
        """A chain also checks and stores, so its program's runs are counted, and timed later."""
        run, job = finish(self)
        is_counted = hasattr(self, "runs_program")
        return stopwatch.counted(run, ("runs", self._program)) if is_counted else run, job

    program.Program.__init__ = build_timed
    chain.Chain.run_program, chain.Chain.finished = include_marked, finish_counted
    return programs


def _share_of_products(captured: Any) -> float:
    """Of its time, by timing its table with them and without."""
    table, others, start = captured.table, [], 0
    for instruction in captured.instructions:
        end = start
        for _ in range(int(np.prod(instruction.out.shape[:-2]))):
            end += table[end + 1]
        is_product = instruction.kernel.startswith(("multiply", "convolve"))
        others += [] if is_product else table[start:end].tolist()
        start = end
    whole_s = _seconds(captured, table)
    return max(0.0, 1 - _seconds(captured, np.array([*others, 0])) / whole_s)


def _seconds(captured: Any, table: np.ndarray) -> float:
    job, times = np.array([table.ctypes.data, _REPEATS, 0, 0]), []
    for _ in range(5):
        began = time.perf_counter()
        captured.run_untimed(job.ctypes.data)
        times.append(time.perf_counter() - began)
    return min(times)
