"""The processor time of several default runs at once, against that of runs on one thread each."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from machine import usable_cores
from measure import arguments_for, train_rltool
from plan import Job, Plan
from results import Row
from tables import grouped, middle, table, times

_LENGTHS = {"ppo-cartpole": 0.6, "ppo-cheetah": 0.5, "sac-pendulum": 0.3}
_RUNS_FOR_A_CORE = 2


def jobs(plan: Plan) -> Iterator[Job]:
    for seed in range(plan.rounds):
        for work in (each for each in plan.chosen_workloads() if each.name in _LENGTHS):
            arguments = [
                *arguments_for(work.scaled(_LENGTHS[work.name] * plan.scale)),
                "device=cpu",
            ]
            for threads in ("null", "1")[:: -1 if seed % 2 else 1]:
                key = {"workload": work.name, "threads": threads, "seed": seed}
                yield Job(key, partial(_at_once, [*arguments, f"threads={threads}"], seed))


def _at_once(arguments: list[str], seed: int) -> Row:
    count = _RUNS_FOR_A_CORE * usable_cores()
    commands = [[*arguments, f"seed={seed * count + index}"] for index in range(count)]
    with ThreadPoolExecutor(count) as pool:
        runs = list(pool.map(train_rltool, commands))
    return {
        "runs": count,
        "cpu_s": sum(run["cpu_s"] for run in runs),
        "process_s": max(run["process_s"] for run in runs),
        "returns": [run["training_return"] for run in runs],
    }


def report(rows: list[Row]) -> str:
    lines = []
    for workload, runs in grouped(rows, "workload").items():
        usual, single = (grouped(runs, "threads")[each] for each in ("null", "1"))
        is_same = [run["returns"] for run in usual] == [run["returns"] for run in single]
        seconds = [f"{middle(each, 'cpu_s'):.1f}" for each in (usual, single)]
        ratios = [times(middle(usual, x) / middle(single, x)) for x in ("cpu_s", "process_s")]
        lines.append([workload, *seconds, *ratios, "yes" if is_same else "no"])
    figures = [
        "Processor seconds",
        "With `threads=1`",
        "Ratio",
        "Wall time's ratio",
        "Same returns",
    ]
    legend = (
        f"{rows[0]['runs']} shortened runs at once, and the medians of "
        f"{len(grouped(rows, 'seed'))} rounds. The times are of whole processes, with their "
        "workers and their start-up."
    )
    return table(["Workload"], figures, lines, legend)
