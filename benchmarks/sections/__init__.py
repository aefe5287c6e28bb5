"""The parts of the benchmark. Each offers `jobs(plan)` to measure, and `report(rows)`."""

from sections import backends, long, scaling, shares, solve, speed, targets

SECTIONS = {
    "speed": speed,
    "long": long,
    "solve": solve,
    "scaling": scaling,
    "backends": backends,
    "targets": targets,
    "shares": shares,
}
