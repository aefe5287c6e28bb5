"""Where rltool's time goes on each workload, as benchmarks/shares.py measures it."""

from collections.abc import Iterator
from functools import partial

from plan import Job, Plan
from processes import call
from results import Row
from tables import table
from workloads import WORKLOADS

_PARTS = {"env": "The env", "products": "Matrix products", "rest": "All else"}


def jobs(plan: Plan) -> Iterator[Job]:
    for work in plan.chosen_workloads():
        yield Job({"workload": work.name}, partial(_measure, work.name, plan.scale))


def _measure(workload: str, scale: float) -> Row:
    return call("sections.shares:shares_of", workload=workload, scale=scale)[0]


def shares_of(workload: str, scale: float) -> dict[str, float]:
    from shares import measure_shares

    return measure_shares(WORKLOADS[workload].scaled(scale))


def report(rows: list[Row]) -> str:
    lines = [[row["workload"], *(f"{row[part]:.0%}" for part in _PARTS)] for row in rows]
    return table(["Workload"], [*_PARTS.values()], lines, "Shares of the training loop's time.")
