"""Every tool on every workload that it can run."""

from collections.abc import Iterator
from functools import partial

import memory
from measure import measure
from plan import Job, Plan
from results import Row
from tables import TOOL_NAMES, by_tool, grouped, middle, table, times, with_range

_RUN_ONCE = ("skrl", "sbx")  # They are slow, and no ratio is stated against them.


def jobs(plan: Plan) -> Iterator[Job]:
    for seed in range(plan.rounds):
        for work in plan.chosen_workloads():
            tools = plan.tools([each for each in work.peers if not (seed and each in _RUN_ONCE)])
            first = seed % len(tools)  # so that a drift in speed favours no tool
            for tool in tools[first:] + tools[:first]:
                key = {"workload": work.name, "tool": tool, "seed": seed}
                yield Job(key, partial(measure, plan, tool, work, seed))


def report(rows: list[Row]) -> str:
    lines = []
    for workload, runs in grouped(rows, "workload").items():
        tools = by_tool(runs)
        lines += [[workload, *_cells(tool, each, tools.get("sb3"))] for tool, each in tools.items()]
    figures = ["Threads", "Steps/s", "To SB3", "Whole process (s)", "To SB3", "Return", "Peak MB"]
    legend = (
        f"Medians and ranges of interleaved rounds ({len(grouped(rows, 'seed'))}), each with its "
        "own seed; skrl and SBX run once. "
        "Steps/s is of the training loop, with JAX's compilation in it and rltool's "
        "kernels cached. The whole process adds imports and set-up. To SB3 is how many times as "
        "fast as Stable-Baselines3, by the medians. rltool picks its own threads, JAX has all "
        "cores, and the other peers have the count that was quickest in a short probe. RLtools has "
        "the quicker of its builds with MKL and without, compiled beforehand. Return is "
        "the mean of 10 deterministic episodes (Pong: 1), played after the clocks have stopped. "
        f"{memory.METHOD} The highest round's is shown."
    )
    return table(["Workload", "Tool"], figures, lines, legend)


def _cells(tool: str, runs: list[Row], sb3: list[Row] | None) -> list[str]:
    loop = process = ""
    if sb3:
        loop = times(middle(runs, "steps_per_s") / middle(sb3, "steps_per_s"))
        process = times(middle(sb3, "process_s") / middle(runs, "process_s"))
    name = TOOL_NAMES[tool]
    if tool == "rltool":
        name, loop, process = (each and f"**{each}**" for each in (name, loop, process))
    return [
        name,
        ", ".join(dict.fromkeys(str(run["threads"] or "all") for run in runs)),
        with_range(runs, "steps_per_s"),
        loop,
        with_range(runs, "process_s", ".1f"),
        process,
        with_range(runs, "mean_return"),
        f"{max(run['peak_mb'] for run in runs):,.0f}",
    ]
