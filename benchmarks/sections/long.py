"""rejax beside rltool on runs that are long enough to repay JAX's compilation."""

from collections.abc import Iterator
from functools import partial

from measure import measure
from plan import Job, Plan
from results import Row
from tables import TOOL_NAMES, table
from workloads import WORKLOADS

LENGTH = 10


def jobs(plan: Plan) -> Iterator[Job]:
    for work in plan.chosen_workloads():
        for tool in plan.tools(["rejax"]) if "rejax" in work.peers else []:
            key = {"workload": work.name, "tool": tool}
            yield Job(key, partial(measure, plan, tool, work, seed=0, length=LENGTH))


def report(rows: list[Row]) -> str:
    lines = [
        [
            row["workload"],
            TOOL_NAMES[row["tool"]],
            f"{WORKLOADS[row['workload']].scaled(LENGTH * row['scale']).timesteps:,}",
            f"{row['steps_per_s']:,.0f}",
            f"{row['process_s']:.1f}",
            f"{row['mean_return']:,.0f}",
            f"{row['peak_mb']:,.0f}",
        ]
        for row in rows
    ]
    figures = ["Timesteps", "Steps/s", "Whole process (s)", "Return", "Peak MB"]
    legend = (
        f"One run each, {LENGTH} times the workload's length. rejax trains on gymnax's rewrite of "
        "the env in JAX, and rltool on Gymnasium's. Both returns are from Gymnasium's."
    )
    return table(["Workload", "Tool"], figures, lines, legend)
