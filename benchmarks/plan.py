"""What a run of the benchmark is asked for, and the measurements that it comes to."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from results import Results, Row
from venvs import VENV_OF
from workloads import WORKLOADS, Workload

ROUNDS = 3


class Job(NamedTuple):
    key: Row  # tells this measurement from the others of its section
    measure: Callable[[], Row]


@dataclass(frozen=True)
class Plan:
    results: Results
    scale: float = 1.0
    device: str = "cpu"
    rounds: int = ROUNDS
    workloads: list[str] = field(default_factory=lambda: [*WORKLOADS])
    peers: list[str] = field(default_factory=lambda: [*VENV_OF])

    def tools(self, peers: list[str]) -> list[str]:
        return ["rltool", *(peer for peer in peers if peer in self.peers)]

    def chosen_workloads(self) -> list[Workload]:
        return [work for name, work in WORKLOADS.items() if name in self.workloads]
