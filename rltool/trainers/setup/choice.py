"""One agent of a run's config: its algorithm, its components and its scope."""

import inspect
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from rltool.agents.base.components import KINDS, Components
from rltool.agents.base.learner import Learner
from rltool.agents.teams import algorithm_of_policies, check_kind
from rltool.envs.groups import Group
from rltool.errors import UsageError
from rltool.policy.critic_state import split_layout
from rltool.settings import Count, Settings
from rltool.storage import Spec
from rltool.storage.imports import name_of
from rltool.storage.recipes import split_spec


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

    def complete_components(self, groups: list[Group], can_judge: bool) -> None:
        """Fills in their defaults, and if it `can_judge`, refuses what does not go together."""
        check_kind(self.agent_class, groups)
        agent, given = algorithm_of_policies(self.agent_class), self._components
        # One model serves all groups, and only one without convolutions takes every observation.
        group = min(groups, key=lambda each: any(x.is_image for x in each.observations.leaves))
        seen = split_layout(group.observations).policy
        if can_judge:
            components = agent.plan(self._settings, seen, group.actions, given)
        else:
            components = Components.choose(agent.__name__, agent.default_components(seen), given)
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


def is_unresolved(value: Any) -> bool:
    """Whether it holds an interpolation, which the caller of `complete_config` resolves."""
    return "${" in json.dumps(value, default=str)
