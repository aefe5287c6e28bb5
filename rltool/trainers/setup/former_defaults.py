"""The defaults of earlier releases, which a run keeps when the same command takes it up again."""

import inspect
from collections.abc import Mapping
from typing import Any

from rltool.agents import A2C, DQN, IPPO, PPO
from rltool.agents.base.learner import shipped_by_command_name
from rltool.runs.upgrades import has_former_defaults, under_rules_of
from rltool.storage.eval_env import merged
from rltool.storage.recipes import split_spec

_OF_PPO = {"entropy_weight": 0.0, "initial_log_std": 0.0}
# All of these also kept their learning rate constant.
_FORMER_SETTINGS: dict[Any, dict[str, Any]] = {
    PPO: _OF_PPO,
    IPPO: _OF_PPO,
    A2C: {"learning_rate": 1e-3, "gae_lambda": 1.0, "normalize_advantages": False},
    DQN: {},
}
_CONSTANT_RATE = {"_target_": "rltool.schedulers.Constant"}


def as_meant_for(stored: Mapping[str, Any], config: Mapping[str, Any]) -> dict[str, Any]:
    """`config`, with what it leaves open settled as the release that wrote `stored` would have."""

    def settled(ours: Mapping[str, Any], theirs: Any, unless_named: Any) -> Mapping[str, Any]:
        agent_class = split_spec(ours.get("agent") or {}, "agent", {"_target_": unless_named})[0]
        ours = _with_former_settings(ours, agent_class)
        return _with_former_batch_size(ours, agent_class, theirs.get("agent") or {})

    if not has_former_defaults(stored):
        return under_rules_of(stored, config)
    if isinstance(several := config.get("agents"), Mapping) and several:
        classes, theirs = shipped_by_command_name(), stored.get("agents") or {}
        agents = {
            name: settled(own or {}, theirs.get(name) or {}, classes.get(name))
            for name, own in several.items()
        }
        return under_rules_of(stored, {**config, "agents": agents})
    return under_rules_of(stored, settled(config, stored, PPO))


def _with_former_settings(sections: Mapping[str, Any], agent_class: Any) -> Mapping[str, Any]:
    bases = getattr(agent_class, "__mro__", ())
    if (shipped := next((base for base in bases if base in _FORMER_SETTINGS), None)) is None:
        return sections
    inherited = {  # A user's subclass may have defaults of its own.
        name: value
        for name, value in _FORMER_SETTINGS[shipped].items()
        if getattr(agent_class.Settings, name) == getattr(shipped.Settings, name)
    }
    return {
        **sections,
        "agent": inherited | dict(sections.get("agent") or {}),
        "scheduler": merged(_CONSTANT_RATE, sections.get("scheduler") or {}),
    }


def _with_former_batch_size(
    sections: Mapping[str, Any], agent_class: Any, stored: Mapping[str, Any]
) -> Mapping[str, Any]:
    """A run that has the former default keeps it, however large its rollout is."""
    former, ours = _former_batch_size(agent_class), sections.get("agent") or {}
    if stored.get("batch_size") != former or not _leaves_batch_size_open(ours):
        return sections
    return {**sections, "agent": {**ours, "batch_size": former}}


def state_former_batch_size(agent_class: Any, settings: dict[str, Any], rows: int) -> None:
    """Writes it into `settings` where today's rule gives the same, so that configs stay alike."""
    if (former := _former_batch_size(agent_class)) and _leaves_batch_size_open(settings):
        learner = PPO if issubclass(agent_class, IPPO) else agent_class
        rollout = rows * (settings.get("learn_step") or learner.usual_learn_step(rows))
        if learner.usual_batch_size(rollout) == former:
            settings["batch_size"] = former


def _former_batch_size(agent_class: Any) -> int:
    """The fixed default of an agent whose minibatches now grow with its rollout, and else 0."""
    is_team = inspect.isclass(agent_class) and issubclass(agent_class, IPPO)
    return getattr(PPO if is_team else agent_class, "smallest_usual_batch", 0)


def _leaves_batch_size_open(settings: Mapping[str, Any]) -> bool:
    return not (settings.get("batch_size") or settings.get("minibatches"))
