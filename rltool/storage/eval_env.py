"""Which env a run is evaluated on, as plain data: its `env`, with `eval_env` laid over it."""

from collections.abc import Mapping
from typing import Any

from rltool.storage.imports import is_same_target
from rltool.storage.key_paths import with_keys_of

OF_SELF_PLAY = ("pool_size", "pool_interval", "latest_share")
# These change nothing in evaluation, which plays one copy, saves none and scores raw rewards.
OF_TRAINING_ONLY = (
    *("num_envs", "processes", "snapshots", "clip_rewards", "terminal_on_life_loss"),
    *OF_SELF_PLAY,
)
# These name an env's own arguments, attributes or interface, and so do not go to another env.
_OF_ONE_ENV = ("kwargs", "curriculum", "wrapper", "vectorization")


def evaluated_env(config: Mapping[str, Any]) -> dict[str, Any]:
    """The `env` section that evaluation plays, from a config or a checkpoint's description."""
    env, changes = config.get("env") or {}, config.get("eval_env") or {}
    dropped = {*OF_TRAINING_ONLY, "randomize", "opponent_noise"}
    if env.get("vectorization") != "native":
        dropped.add("vectorization")
    if names_another_env(env, changes):
        dropped.update(_OF_ONE_ENV)
    kept = {key: value for key, value in env.items() if key not in dropped}
    if kept.get("opponent"):  # the same for every run, however it was trained
        kept["opponent"] = "random"
    return merged(kept, with_keys_of(kept, changes))


def names_another_env(env: Mapping[str, Any], changes: Mapping[str, Any]) -> bool:
    return "id" in changes and not is_same_target(env.get("id"), changes["id"])


def merged(saved: Any, given: Any) -> Any:
    """`given` laid over `saved`. A section that names another class replaces the saved one."""
    if not (isinstance(saved, Mapping) and isinstance(given, Mapping)):
        return given
    if not is_same_target(saved.get("_target_"), given.get("_target_", saved.get("_target_"))):
        return given
    return {**saved, **{key: merged(saved.get(key), value) for key, value in given.items()}}
