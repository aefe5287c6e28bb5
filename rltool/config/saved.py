"""A saved run's settings, which `config=`, `resume=` and `init_from=` lay under the overrides."""

import logging
from typing import Any

from hydra.core.override_parser.types import Override
from omegaconf import OmegaConf

from rltool.config.catalog import SECTIONS
from rltool.config.layers import Layer, target_key
from rltool.config.plain import as_dict
from rltool.envs import canonical_env_id
from rltool.errors import UsageError
from rltool.metrics import HELD_OUT
from rltool.storage import locate
from rltool.storage.imports import is_same_target, with_absolute_file

_GO_WITH = {
    "agent": [each for each in SECTIONS if each not in ("env", "trainer")],
    "env": ["env", "eval_env"],
}


def saved_layer(overrides: list[Override]) -> Layer | None:
    typed = {each.key_or_group: each.value() for each in overrides if not each.is_delete()}
    file, resume, source = (typed.get(key) for key in ("config", "resume", "init_from"))
    if resume == "auto":
        resume = None
    if not (file or resume or source):
        return None
    from rltool.runs.saved_config import ASSEMBLED, SavedConfig  # imports torch

    trust = typed.get("trust") is True
    if resume:
        if file or any(each.is_delete() for each in overrides):
            raise UsageError("resume= keeps the run's own settings. Leave out config= and any ~.")
        saved = SavedConfig.to_resume(str(resume), trust)
    elif file:
        saved = SavedConfig.open(str(file))
    elif (found := SavedConfig.beside(str(source))) and (trust or found.is_own):
        saved = found
    else:
        if found:
            logging.getLogger("rltool").warning(
                "%s was not made by you on this machine, so only its weights are taken. "
                "trust=true takes its settings too, and runs the code that they name.",
                source,
            )
        return None
    if saved.values.get(ASSEMBLED):
        if file:
            raise UsageError(f"{saved.file} only describes objects that were built in Python.")
        return None
    adopted = saved.adopt(trust or bool(file))  # Naming a config is asking to run its code.
    values = {key: value for key, value in adopted.items() if value is not None}
    return Layer(OmegaConf.create(values), file=saved.file)


def without_replaced_sections(saved: Layer, later: list[Layer]) -> Layer:
    """Values that were saved for one class or env do not count for another."""
    from rltool.trainers.setup.resuming import for_any_trainer  # imports torch

    values: Any = saved.values.copy()
    named = {key: value for layer in later for key, value in layer.settings().items()}
    for section in SECTIONS:
        key = target_key(section)
        if key not in named:
            continue
        if is_same_target(saved.target(section), _full_name(section, str(named[key]))):
            continue
        if section == "trainer":
            values.trainer = for_any_trainer(as_dict(values).get("trainer") or {})
        else:
            for replaced in _GO_WITH.get(section, [section]):
                values.pop(replaced, None)
    if "agent" not in values and "stagger_copies" in _set_in(values, "trainer"):
        values.trainer.stagger_copies = None
    if "updates" in _set_in(values, "trainer") and "agent" not in values:
        _forget_being_offline(values, named, any(each.picks("env") for each in [saved, *later]))
    if "eval_env.id" in named:
        evaluated = saved.settings().get("eval_env.id", saved.target("env"))
        if not is_same_target(evaluated, _full_name("env", str(named["eval_env.id"]))):
            values.pop("eval_env", None)
    return Layer(values, file=saved.file)


def _set_in(values: Any, section: str) -> set[str]:
    return {key for key, value in (as_dict(values).get(section) or {}).items() if value is not None}


def _forget_being_offline(values: Any, named: dict[str, Any], has_env: bool) -> None:
    """Another agent starts from an offline run. Only one of that kind goes on with its data."""
    if getattr(locate(str(named["agent._target_"])), "is_offline", False):
        return
    if not has_env:
        raise UsageError("That run learned from a dataset, with no env. Add env=ID to play in one.")
    values.pop("dataset", None)
    judging = ("eval_episodes", "eval_max_episode_steps", "metric", "metric_goal")
    is_of_data = str(values.trainer.metric).startswith(HELD_OUT)
    values.trainer = {key: values.trainer[key] for key in judging[: 2 if is_of_data else None]}
    if "num_envs" in _set_in(values, "env"):
        values.env.num_envs = None


def _full_name(section: str, target: str) -> str:
    return canonical_env_id(target) if section == "env" else with_absolute_file(target)
