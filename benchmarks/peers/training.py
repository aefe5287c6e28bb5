"""Times a peer on a workload. Each peer's module offers `prepare(work, seed, device)`."""

import time
from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from memory import own_peak_mb
from workloads import WORKLOADS, Workload

_TOO_CLOSE_TO_TELL = 1.15


class Training(NamedTuple):
    run: Callable[[], object]
    mean_return: Callable[[], float]


def train(
    tool: str,
    workload: str,
    scale: float,
    seed: int,
    device: str,
    threads: int | None,
    is_compiled: bool = False,
) -> dict[str, float]:
    work = WORKLOADS[workload].scaled(scale)
    training = _prepare(tool, work.compiled() if is_compiled else work, seed, device, threads)
    train_s = _seconds(training.run)
    peak_mb, stopped = own_peak_mb(), time.perf_counter()
    return {
        "steps_per_s": work.timesteps / train_s,
        "peak_mb": peak_mb,
        "mean_return": training.mean_return(),
        "untimed_s": time.perf_counter() - stopped,
    }


def best_threads(tool: str, workload: str, scale: float, device: str, counts: list[int]) -> int:
    work = WORKLOADS[workload].scaled(scale)

    def seconds(threads: int) -> float:
        return _seconds(_prepare(tool, work, 0, device, threads).run)

    times = {threads: seconds(threads) for threads in counts}
    close = [each for each in counts if times[each] < _TOO_CLOSE_TO_TELL * min(times.values())]
    for _ in range(2 if len(close) > 1 else 0):  # the very first turn also warmed the library up
        times = {each: min(times[each], seconds(each)) for each in close}
    return min(times, key=times.__getitem__)


def _prepare(tool: str, work: Workload, seed: int, device: str, threads: int | None) -> Training:
    if threads:
        import torch  # which rejax must not pay for

        torch.set_num_threads(threads)
    return import_module(f"peers.{tool}").prepare(work, seed, device)


def _seconds(function: Callable[[], object]) -> float:
    began = time.perf_counter()
    function()
    return time.perf_counter() - began
