"""`backend=auto` against `backend=eager`, from small gradient steps to large ones."""

from collections.abc import Iterator
from functools import partial

from plan import Job, Plan
from processes import call
from results import Row
from tables import table, times

WIDTHS = (64, 256, 1024)
BATCH_SIZES = (64, 512, 8192)
_ENVS = {"dqn": "CartPole-v1", "sac": "Pendulum-v1"}


def jobs(plan: Plan) -> Iterator[Job]:
    for agent in _ENVS:
        yield Job({"agent": agent}, partial(_measure, agent, plan.scale))


def _measure(agent: str, scale: float) -> Row:
    # One step of the largest takes seconds, so a smaller scale has to leave sizes out.
    most = scale * max(WIDTHS) ** 2 * max(BATCH_SIZES)
    sizes = [(width, batch) for width in WIDTHS for batch in BATCH_SIZES]
    sizes = [(width, batch) for width, batch in sizes if width**2 * batch <= most] or sizes[:1]
    options = {"agent": agent, "env": _ENVS[agent], "sizes": sizes, "seconds": min(scale, 1)}
    return {"sizes": call("gradient_steps:compare_backends", **options)[0]}


def report(rows: list[Row]) -> str:
    lines = [
        [
            row["agent"].upper(),
            size["backend"],
            f"{size['width']:,}",
            f"{size['batch_size']:,}",
            str(size["threads"]),
            f"{1000 * size['auto']:,.2f}",
            f"{1000 * size['eager']:,.2f}",
            times(size["eager"] / size["auto"]),
        ]
        for row in rows
        for size in row["sizes"]
    ]
    figures = ["Width", "Batch", "Threads", "auto (ms)", "eager (ms)", "auto's lead"]
    legend = (
        "One gradient step of networks with two hidden layers, sampling included. The backends "
        "take turns in one process, and each keeps its best turn. auto has the threads that "
        "`rltool train` would use, and eager the better of one thread and all."
    )
    return table(["Agent", "auto picks"], figures, lines, legend)
