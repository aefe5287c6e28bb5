"""The env for a stored policy: the one that its run was evaluated on, or another."""

import logging
from collections.abc import Mapping
from typing import Any

from rltool.envs import BatchedEnv, EnvSettings, canonical_env_id
from rltool.envs.factory.making import RenderMode
from rltool.envs.rules import RANDOM
from rltool.errors import UsageError
from rltool.policy.shipping.loading import Opened
from rltool.runs.listing import short_name
from rltool.runs.upgrades import under_atari_protocol_of
from rltool.storage import build_nested
from rltool.storage.eval_env import evaluated_env, merged, names_another_env
from rltool.storage.flat import flatten
from rltool.storage.key_paths import with_keys_of
from rltool.storage.trust import check_permitted, is_well_known_package
from rltool.trainers.evaluation.env import describe_changes, make_env_for_seed

# The env settings that shape what a policy sees and does, and so go with it to another env.
_OF_THE_POLICY = (
    "wrappers",
    "frame_stack",
    "frame_size",
    "auto_fire",
    "action_bounds",
    "action_masks",
    "ignore_keys",
    "action_repeat",
    "opponent",
)


def make_env_for(
    opened: Opened, given: dict[str, Any], uses_eval_env: bool, seed: int, mode: RenderMode
) -> tuple[BatchedEnv, str]:
    """The run's env but for the settings in `given`, and in words which env that is."""
    checkpoint = opened.checkpoint
    trained_on = checkpoint.description.get("env") or {}
    trained_on = under_atari_protocol_of(trained_on, trained_on)
    changes = (checkpoint.description.get("eval_env") or {}) if uses_eval_env else {}
    if not trained_on and "id" not in given:
        raise UsageError(f"{checkpoint.path} does not say which env it is for. Add env=ID.")
    if "id" in given:
        given = given | {"id": canonical_env_id(given["id"])}
        if names_another_env(trained_on, changes) and not names_another_env(trained_on, given):
            changes = {}
    saved = evaluated_env({"env": trained_on, "eval_env": changes})
    if opened.library != "rltool":
        saved = {"action_masks": False}  # `predict` knows none
    is_other = names_another_env(saved, given)
    if not is_other and (checkpoint.trusted or not _is_users_code(given.get("id", ""))):
        with checkpoint.building():
            settings = _settings(saved, given)
            return make_env_for_seed(settings, seed, mode), _in_words(settings, changes, given)

    # The env that the user names needs no trust, but what the checkpoint adds to it still does.
    if dropped := [
        str(key) for key in saved.get("kwargs", {}) if key not in given.get("kwargs", {})
    ]:
        logging.getLogger("rltool").warning(
            "%s does not get the env.kwargs of training: %s.%s",
            short_name(given["id"]),
            *(", ".join(dropped), "" if is_other else " trust=true passes them on."),
        )
    kept = (*_OF_THE_POLICY, "metrics") if is_other else saved.keys() - {"kwargs"}
    saved = {key: saved[key] for key in kept if key in saved and key not in given}
    with checkpoint.building():
        for recipe in EnvSettings.of(saved | {"id": given["id"]}).wrapper_recipes():
            build_nested(recipe.arguments)
        if (opponent := saved.get("opponent", RANDOM)) not in (None, RANDOM):
            check_permitted(opponent)
    settings = _settings(saved, given)
    changes = {key: value for key, value in changes.items() if key in saved}
    return make_env_for_seed(settings, seed, mode), _in_words(settings, changes, given)


def _in_words(settings: EnvSettings, changes: Mapping[str, Any], given: Mapping[str, Any]) -> str:
    typed = flatten(given)
    of_run = {key: value for key, value in flatten(changes).items() if key not in typed}
    parts = [short_name(settings.id)]
    if of_run:
        parts.append(f"the run's {describe_changes(of_run, 'eval_env')}")
    if settings.opponent == RANDOM and "opponent" not in {*of_run, *typed}:
        parts.append("env.opponent=random")
    if own := {key: value for key, value in typed.items() if key != "id"}:
        parts.append(describe_changes(own, "env"))
    return " and ".join([", with ".join(parts[:2]), *parts[2:]])


def _is_users_code(name: str) -> bool:
    return ":" in name and not is_well_known_package(name.partition(":")[0])


def _settings(saved: dict[str, Any], given: dict[str, Any]) -> EnvSettings:
    return EnvSettings.of(merged(saved, with_keys_of(saved, given)))
