"""This version beside the first release, with that release beside itself as a control."""

from collections.abc import Iterator
from functools import partial
from statistics import median, quantiles

from measure import measure
from plan import Job, Plan
from release import VERSION, train_release
from results import Row
from tables import grouped, middle, table, times

_WORKLOADS = ("ppo-cartpole", "dqn-cartpole", "ppo-lstm", "ppo-cheetah")
_RUNNERS = ("release", "rltool", "control")


def jobs(plan: Plan) -> Iterator[Job]:
    for seed in range(2 * plan.rounds + 1):
        for work in (each for each in plan.chosen_workloads() if each.name in _WORKLOADS):
            for runner in _RUNNERS[seed % 3 :] + _RUNNERS[: seed % 3]:
                run = partial(train_release, work.scaled(plan.scale), seed)
                run = partial(measure, plan, runner, work, seed) if runner == "rltool" else run
                yield Job({"workload": work.name, "runner": runner, "seed": seed}, run)


def report(rows: list[Row]) -> str:
    lines = []
    for workload, runs in grouped(rows, "workload").items():
        release, own, control = (grouped(runs, "runner")[each] for each in _RUNNERS)
        speeds = (f"{middle(each, 'steps_per_s'):,.0f}" for each in (release, own))
        lines.append([workload, *speeds, _ratio(own, release), _ratio(control, release)])
    figures = [f"Steps/s of {VERSION}", "Of this version", "Times as fast", f"{VERSION} to itself"]
    legend = (
        f"Each of the {len(grouped(rows, 'seed'))} rounds runs version {VERSION} twice and this "
        "version once, in a rotating order. A ratio is the median of the rounds' own ratios, with "
        "their quartiles. The last column would be 1 on a steady machine."
    )
    return table(["Workload"], figures, lines, legend)


def _ratio(runs: list[Row], others: list[Row]) -> str:
    ratios = [a["steps_per_s"] / b["steps_per_s"] for a, b in zip(runs, others, strict=False)]
    low, _, high = quantiles(ratios, method="inclusive") if len(ratios) > 1 else ratios * 3
    return f"{times(median(ratios))} ({low:.2f} to {high:.2f})"
