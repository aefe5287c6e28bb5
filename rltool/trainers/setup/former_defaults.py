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
    if has_former_defaults(stored):
        if several := config.get("agents"):
            classes = shipped_by_command_name()
            own = {name: _with_former(x or {}, classes.get(name)) for name, x in several.items()}
            config = {**config, "agents": own}
        else:
            config = _with_former(config, PPO)
    return under_rules_of(stored, config)


def _with_former(sections: Mapping[str, Any], unless_named: type | None) -> Mapping[str, Any]:
    agent_class = split_spec(sections.get("agent") or {}, "agent", {"_target_": unless_named})[0]
    bases = agent_class.__mro__ if inspect.isclass(agent_class) else ()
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
