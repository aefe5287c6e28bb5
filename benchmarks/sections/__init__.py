"""The parts of the benchmark. Each offers `jobs(plan)` to measure, and `report(rows)`."""

from sections import backends, convolutions, long, scaling, shares, solve, speed, targets

SECTIONS = {
    "speed": speed,
    "long": long,
    "solve": solve,
    "scaling": scaling,
    "backends": backends,
    "convolutions": convolutions,
    "targets": targets,
    "shares": shares,
}
