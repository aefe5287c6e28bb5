"""rltool's kernels compiled for other CPUs than this one, and how long compiling takes."""

import time
from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryDirectory

from machine import cpu_flags
from measure import arguments_for, train_rltool
from plan import Job, Plan
from processes import call
from results import Row
from tables import table, times
from workloads import WORKLOADS

_HOST, _AVX2 = "This CPU", "AVX2 only (`haswell`)"
_HASWELL = "+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt,+avx,+avx2,+fma,+f16c,+bmi,+bmi2,-avx512f"
_TARGETS = {
    _HOST: {},
    _AVX2: {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": _HASWELL},
    "`generic`": {"NUMBA_CPU_NAME": "generic"},
}
_LENGTH = 0.25


def jobs(plan: Plan) -> Iterator[Job]:
    for target in _TARGETS:
        if target != _AVX2 or "avx2" in cpu_flags():
            yield Job({"target": target}, partial(_measure, target, plan.scale))


def _measure(target: str, scale: float) -> Row:
    work = WORKLOADS["ppo-cartpole"].scaled(_LENGTH * scale)
    with TemporaryDirectory() as cache:
        variables = _TARGETS[target] | {"RLTOOL_CACHE_DIR": cache}
        compile_s, _ = call("sections.targets:compile_kernels", variables=variables)
        row = train_rltool([*arguments_for(work), "seed=0", "device=cpu"], variables=variables)
    return row | {"compile_s": compile_s}


def compile_kernels() -> float:
    from rltool.backends.native.library import load_library

    began = time.perf_counter()
    load_library()
    return time.perf_counter() - began


def report(rows: list[Row]) -> str:
    host = next((row for row in rows if row["target"] == _HOST), None)
    lines = [
        [
            row["target"],
            row["backend"],
            f"{row['steps_per_s']:,.0f}",
            times(row["steps_per_s"] / host["steps_per_s"]) if host else "",
            f"{row['compile_s']:.1f}",
        ]
        for row in rows
    ]
    legend = (
        f"One run each of ppo-cartpole, for {rows[0]['timesteps']:,} steps, with the target set by "
        "`NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES`. Compiling happens once on a machine, and is in "
        "no other figure."
    )
    figures = ["Steps/s", "To this CPU", "Compiling (s)"]
    return table(["Kernels for", "Backend"], figures, lines, legend)
