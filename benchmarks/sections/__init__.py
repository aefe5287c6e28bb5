"""The parts of the benchmark. Each offers `jobs(plan)` to measure, and `report(rows)`."""

from sections import (
    backends,
    busy,
    compiled,
    convolutions,
    long,
    releases,
    scaling,
    shares,
    solve,
    speed,
    targets,
)

SECTIONS = {
    "solve": solve,
    "compiled": compiled,
    "releases": releases,
    "busy": busy,
    "shares": shares,
    "scaling": scaling,
    "speed": speed,
    "backends": backends,
    "convolutions": convolutions,
    "targets": targets,
    "long": long,
}
