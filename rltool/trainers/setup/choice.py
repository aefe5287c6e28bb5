"""One agent of a run's config: its algorithm, its components and its scope."""

import inspect
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from rltool.agents import IPPO, PPO
from rltool.agents.base.components import KINDS, Components
from rltool.agents.base.learner import Learner, refusal_of_team
from rltool.envs.groups import Group
from rltool.errors import UsageError
from rltool.settings import Count, Settings
from rltool.spaces import ActionCodec, Layout
from rltool.storage import Spec
from rltool.storage.imports import name_of
from rltool.storage.recipes import split_spec

# What an env asks of an agent: a team's groups, or what one policy sees and does.
EnvSpaces = list[Group] | tuple[Layout, ActionCodec]


@dataclass(kw_only=True)
class AgentSections(Settings):
    agent: dict[str, Any] = field(default_factory=dict)
    model: Spec = None
    critic_model: Spec = None
    """The critics' network, where it is to differ from `model`."""
    memory: Spec = None
    noise: Spec = None
    preprocessor: Spec = None
    scheduler: Spec = None


@dataclass(kw_only=True)
class AgentEntry(AgentSections):
    scope: Count | None = None
    """How many of the envs this agent plays. By default an equal share."""


class AgentChoice:
    def __init__(self, given: Mapping[str, Any], default_class: str | None) -> None:
        self.entry = AgentEntry.of(given)
        self.agent_class, self._name, self._settings = section_of(
            self.entry.agent, "agent", Learner, default_class
        )
        self._components = {kind: getattr(self.entry, kind) for kind in KINDS}

    def complete_components(self, spaces: EnvSpaces, can_judge: bool) -> None:
        """Fills in their defaults, and if it `can_judge`, refuses what does not go together."""
        agent, given = self.agent_class, self._components
        if isinstance(spaces, list):
            if not issubclass(agent, IPPO):
                raise refusal_of_team(agent)
            # One model serves all, and only one without convolutions takes every observation.
            group = min(spaces, key=lambda each: any(x.is_image for x in each.observations.leaves))
            agent, spaces = PPO, (group.observations, group.actions)
        elif issubclass(agent, IPPO):
            raise agent.refusal(*spaces)
        if can_judge:
            components = agent.plan(self._settings, *spaces, given)
        else:
            components = Components.choose(
                agent.__name__, agent.default_components(spaces[0]), given
            )
        self._components = components.describe()

    def describe(self) -> dict[str, Any]:
        agent = {"_target_": self._name, **asdict(self._settings)}
        return {"scope": self.entry.scope, "agent": agent, **self._components}


def section_of(spec: Spec, section: str, base: type, default: str | None) -> tuple[Any, str, Any]:
    """The class that a section names, its name, and its checked settings."""
    target, name, given = split_spec(spec, section, {"_target_": default})
    if not (inspect.isclass(target) and issubclass(target, base) and hasattr(target, "Settings")):
        wanted = "rltool.agents.Agent" if base is Learner else name_of(base)
        raise UsageError(f"{section}._target_ must derive from {wanted}; {name} does not.")
    return target, name, target.Settings.of(given)
