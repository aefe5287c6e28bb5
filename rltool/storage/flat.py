"""A config as a flat list of settings, under the names that a command line would use."""

from collections.abc import Mapping
from typing import Any

LABELS = ("tags", "note")  # for people: they make no two runs differ

# Settings that the first release lacked, each with the values that stand for what it did.
_LATER_SETTINGS: dict[str, list[Any]] = {
    "agent.atoms": [None],
    "agent.betas": [[0.9, 0.999]],
    "agent.bounded_mean": [False],
    "agent.critic_warmup": [0],
    "agent.critic_head": ["scalar"],
    "agent.final_clip_range": [None],
    "agent.minibatches": [None],
    "agent.noisy_layers": [0],
    "agent.observe_as": [None, "version_1"],
    "agent.policy_delay_updates": [1],  # SAC lacked it
    "agent.value_range": [None],
    "agent.weight_decay": [0.0],
    "callbacks": [[]],
    "critic_model": [None],
    "dataset": [None],
    "env.auto_fire": [None, False],
    "env.compiled": [True],
    "env.exclusive": [False],
    "env.frame_size": [None],
    "env.ignore_keys": [[]],
    "env.latest_share": [None],
    "env.opponent": [None],
    "env.opponent_noise": [None],
    "env.pool_interval": [None],
    "env.pool_size": [None],
    "env.seat": [None],
    "env.snapshots": [True],
    "eval_env": [None],
    "memory.recency": [0.0],
    "model.architecture": ["auto"],  # the recurrent models lacked it
    "model.centred_filters": [False],
    "model.image_norm": ["none"],
    "model.image_units": [None],
    "model.motion_frames": [1],
    "model.norm": ["none"],
    "model.residual_blocks": [0],
    "model.role": [None],
    "model.unit_weights": [False],
    "precision": ["float32"],
    "trainer.check_metrics": [True],
    "trainer.metric": ["return"],
    "trainer.metric_goal": ["max"],
    "trainer.stagger_copies": [None, False],
    "trainer.updates": [None],
}


def flatten(config: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted keys."""
    flat: dict[str, Any] = {}
    for name, value in config.items():
        key = f"{prefix}{name}"
        flat |= flatten(value, f"{key}.") if isinstance(value, Mapping) else {key: value}
    return flat


def settings_of(config: Mapping[Any, Any]) -> dict[str, Any]:
    """A section's class stands under the section's own name: `model` is `rltool.models.MLP`."""
    return {key.removesuffix("._target_"): value for key, value in flatten(config).items()}


def comparable_settings(config: Mapping[Any, Any]) -> dict[str, Any]:
    """`settings_of`, in a form that is the same whichever release stored the config."""
    return {key: value for key, value in settings_of(config).items() if not _is_idle(key, value)}


def _is_idle(key: str, value: Any) -> bool:
    # One of several agents has its sections under agents.NAME.
    name = key.split(".", 2)[-1] if key.startswith("agents.") else key
    return key in LABELS or value in _LATER_SETTINGS.get(name, ())


def budget_of(trainer: Mapping[str, Any]) -> tuple[str, int]:
    """The setting that a config's `trainer` section states the run's length in, and its value."""
    name = "updates" if trainer.get("updates") else "timesteps"
    return f"trainer.{name}", trainer[name]


def spell(value: Any) -> str:
    """The value as it would be typed."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{spell(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(spell, value))}]"
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else str(value)
