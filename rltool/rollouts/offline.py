"""What takes a collector's place, and an env's, for an agent that learns from a dataset alone."""

from collections.abc import Sequence
from typing import Any, NoReturn

from rltool.envs import Episode
from rltool.envs.single_agent import SingleAgentEnv
from rltool.errors import UsageError


class UpdateCounter:
    """Each step that it is asked to collect is one update that the agent then owes."""

    is_under_way = True

    def __init__(self, agent: Any) -> None:
        agent.check_collected()
        self.agents, self.source, self.env = [agent], None, _NoEnv(agent)

    def collect(self, n_steps: int, **_: Any) -> list[Episode]:
        self.agents[0].timesteps += n_steps
        return []

    def end_episodes(self) -> None:
        """There are none."""


class _NoEnv(SingleAgentEnv):
    """One row with the agent's spaces, which nothing can step."""

    def __init__(self, agent: Any) -> None:
        super().__init__(agent.observations.space(), agent.actions.layout.space(), 1, None)

    def _refuse(self, *_: Any) -> NoReturn:
        raise UsageError("An agent that learns from a dataset has no training env.")

    _reset = _step = _refuse  # type: ignore[assignment]
    _use_mask_method = _users_envs = _stateful = render = step_infos = _refuse

    def _copies(self) -> Sequence[Any]:
        return ()

    def attribute(self, name: str) -> Any:
        return None

    def close(self) -> None:
        """It holds nothing."""
