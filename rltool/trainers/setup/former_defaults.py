"""The defaults of earlier releases, which a run keeps when the same command takes it up again."""

import inspect
from collections.abc import Mapping
from typing import Any

from rltool.agents import A2C, DQN, IPPO, PPO
from rltool.agents.base.learner import shipped_by_command_name
from rltool.runs.upgrades import has_former_defaults, under_rules_of
from rltool.storage.eval_env import merged
from rltool.storage.recipes import split_spec

_CONSTANT_RATE = {"scheduler": {"_target_": "rltool.schedulers.Constant"}}
_FORMER: dict[type, dict[str, Any]] = {
    PPO: _CONSTANT_RATE,
    IPPO: _CONSTANT_RATE,
    A2C: _CONSTANT_RATE,
    DQN: _CONSTANT_RATE,
}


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
    former = next((_FORMER[base] for base in bases if base in _FORMER), {})
    return merged(former, {key: x for key, x in sections.items() if x or key not in former})
