"""rltool on its compiled envs, beside the tools whose envs are compiled too."""

from collections.abc import Iterator
from functools import partial

from measure import measure
from plan import Job, Plan
from release import VERSION, train_release
from results import Row
from tables import TOOL_NAMES, grouped, middle, table, times, with_range
from workloads import WORKLOADS

# By workload: how many times its length, and the peer.
_CASES = {"ppo-cartpole": (10, "rejax"), "ppo-pendulum": (1, "rltools")}
_CASES["sac-pendulum-small"] = (1, "rltools")
_ENVS = {"rltool": "compiled", "rejax": "in JAX", "rltools": "in C++", "release": "Gymnasium's"}


def jobs(plan: Plan) -> Iterator[Job]:
    for seed in range(plan.rounds):
        for work in (each for each in plan.chosen_workloads() if each.name in _CASES):
            length, peer = _CASES[work.name]
            key = {"workload": work.name, "seed": seed}
            for tool in plan.tools([peer]):
                run = partial(measure, plan, tool, work.compiled(), seed, length)
                yield Job(key | {"tool": tool}, run)
            if peer == "rltools":
                run = partial(train_release, work.scaled(plan.scale), seed)
                yield Job(key | {"tool": "release"}, run)


def report(rows: list[Row]) -> str:
    lines = []
    for workload, of_workload in grouped(rows, "workload").items():
        tools, length = grouped(of_workload, "tool"), _CASES[workload][0] * rows[0]["scale"]
        timesteps = WORKLOADS[workload].scaled(length).timesteps
        for tool, runs in tools.items():
            timed = [run | {"train_s": timesteps / run["steps_per_s"]} for run in runs]
            lead = middle(tools["rltool"], "steps_per_s") / middle(runs, "steps_per_s")
            lines.append(
                [
                    f"{workload}, {timesteps:,} steps",
                    TOOL_NAMES.get(tool, f"rltool {VERSION}"),
                    _ENVS[tool],
                    with_range(timed, "train_s", ".2f"),
                    f"{middle(runs, 'steps_per_s'):,.0f}",
                    "" if tool == "rltool" else times(lead),
                    f"{max(run['peak_mb'] for run in runs):,.0f}",
                ]
            )
    legend = (
        f"Medians and ranges of {len(grouped(rows, 'seed'))} interleaved rounds. Seconds are of "
        "the training loop. They hold rltool's capturing of its networks and JAX's compilation, "
        "but not the compiling of RLtools or of rltool's env, which both cache."
    )
    figures = ["Seconds", "Steps/s", "rltool's lead", "Peak MB"]
    return table(["Workload", "Tool", "Env"], figures, lines, legend)
