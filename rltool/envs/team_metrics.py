"""The metrics of a team: each agent's own, and their mean."""

from collections.abc import Collection, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from rltool.envs.reductions import Reductions, number_at
from rltool.metrics import SUCCESS, Reduction, values_of


class TeamReductions(Reductions):
    """A name that begins with no agent's is reduced for every agent, as `agent/name`."""

    def __init__(self, kinds: Mapping[str, Reduction], rows: int, agents: Collection[Any]) -> None:
        def owner_of(name: str) -> Any:
            return next((each for each in agents if name.startswith(f"{each}/")), None)

        self.shared = [name for name in kinds if owner_of(name) is None]
        own = {f"{agent}/{name}": kinds[name] for name in self.shared for agent in agents}
        super().__init__(own | dict(kinds), rows)
        self._agents, self._owners = list(agents), list(map(owner_of, self.kinds))

    def add_infos(self, infos: Sequence[Any], acted: Sequence[Collection[Any]]) -> None:
        """Takes each copy's infos of one step, and the agents that took it."""
        values = [[number_at(info, name) for info in infos] for name in self.kinds]
        has_acted = [[owner is None or owner in each for each in acted] for owner in self._owners]
        self.add(np.array(values), np.array(has_acted))

    def of_agents(self) -> list[str]:
        """The shared names that agents give, as against those beside the agents' infos."""
        return [
            name
            for name in self.shared
            if any(f"{agent}/{name}" in self.given for agent in self._agents)
        ]

    def has_seen(self, name: str) -> bool:
        return name in self.given or name in self.of_agents()


def add_team_means(numbers: dict[str, float], agents: Collection[Any], names: list[str]) -> None:
    """Adds the mean over those agents of each of the `names`, and of `is_success`."""
    for name in dict.fromkeys([*names, SUCCESS]):
        keys = [f"{agent}/{name}" for agent in agents]
        if any(key in numbers for key in keys):
            numbers[name] = fmean(value for key in keys for value in values_of(key, [numbers]))
