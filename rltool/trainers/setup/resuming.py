"""The config of a run that is resumed: where it comes from, and what of it may change."""

import math
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from rltool.errors import UsageError
from rltool.runs import RunDirectory
from rltool.runs.code import warn_of_changed_code
from rltool.runs.labels import relabel
from rltool.runs.saved_config import SavedConfig, as_saved
from rltool.runs.upgrades import under_rules_of
from rltool.storage.eval_env import merged
from rltool.storage.flat import budget_of, comparable_settings, settings_of, spell
from rltool.storage.imports import is_same_target
from rltool.storage.objects import is_reference
from rltool.trainers.settings import TrainerSettings
from rltool.trainers.setup.former_defaults import as_meant_for

_CHANGEABLE = (
    "trainer",
    "device",
    "backend",
    "precision",
    "threads",
    "env.step_timeout_s",
    "env.snapshots",
    "env.compiled",
    "dataset.path",
    "callbacks",
)
_MOST_NAMED = 5


def with_saved_settings(config: Mapping[str, Any]) -> Mapping[str, Any]:
    """Spells out `resume=RUN_DIR`: that run's settings, its `run_dir`, and `resume=auto`."""
    if (folder := config.get("resume")) in (None, "auto"):
        run_dir = folder and config.get("run_dir")
        if run_dir and RunDirectory.holds_run(run_dir):
            stored = SavedConfig.open(run_dir)
            return stored.with_tuples(as_meant_for(stored.values, config))
        return config
    if config.get("run_dir") is not None:
        raise UsageError(
            "resume=RUN_DIR goes on in that folder, so leave run_dir out. To keep the folder as it "
            "is, copy it and resume the copy."
        )
    stored = SavedConfig.to_resume(str(folder), config.get("trust") is True)
    saved = stored.adopt(config.get("trust") is True)
    theirs, ours = (settings_of(each).get("agent") for each in (saved, config))
    # Its components would be refused first, and less clearly.
    if ours is not None and not is_same_target(theirs, ours):
        raise _other_settings(folder, [f"agent is {theirs} there, not {ours}"])
    whole = stored.with_tuples(under_rules_of(saved, merged(saved, config)))
    if isinstance(whole.get("trainer"), Mapping):
        whole["trainer"] = {**for_any_trainer(saved.get("trainer") or {}), **whole["trainer"]}
    return whole | {"resume": "auto", "run_dir": str(folder)}


def for_any_trainer(section: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that outlast a change of the trainer's class, such as the budget."""
    shared = {each.name for each in fields(TrainerSettings)}
    return {key: value for key, value in section.items() if key in shared}


def finished_summary(config: Mapping[str, Any]) -> dict[str, Any] | None:
    """That of the run in `run_dir`, if nothing is left to do. Refuses what cannot apply to it."""
    folder = Path(config["run_dir"]).expanduser()
    if not RunDirectory.holds_run(folder):
        return None
    saved = SavedConfig.open(folder).values
    changes = differences(saved, as_saved(config))
    if _callback_names(saved) == _callback_names(config):
        changes.pop("callbacks", None)
    if "dataset.digest" in changes:
        raise UsageError(
            f"The dataset has changed since the run in {folder} learned from it.\nPut the old "
            "files back, or name them with dataset=. For a new run on these, choose another "
            "run_dir; init_from= starts it from that run's weights."
        )
    changes.pop("dataset.path", None)  # The same files have moved.
    if fixed := [text for key, text in changes.items() if not _is_changeable(key)]:
        raise _other_settings(folder, fixed)
    summary = RunDirectory.read_summary(folder)
    if summary.get("status") not in ("completed", "stopped"):
        return None
    if not changes:
        relabel(folder, config)
        warn_of_changed_code(folder)
        return summary | {"run_dir": str(folder), "skipped": True}
    setting, budget = budget_of(config["trainer"])
    if budget <= summary["timesteps"]:
        raise UsageError(
            f"The run in {folder} is finished, so these cannot apply: {'; '.join(changes.values())}"
            f".\nTo extend it, set {setting} above {summary['timesteps']}."
        )
    return None


def _callback_names(config: Mapping[str, Any]) -> list[Any]:
    """A callback object is the same callback after a run has changed its state."""
    return [
        each["_target_"].rpartition(":")[2] if is_reference(each["_target_"]) else each
        for each in as_saved(config).get("callbacks", ())
    ]


def _other_settings(folder: Path, texts: list[str]) -> UsageError:
    return UsageError(
        f"The run in {folder} has other settings: {'; '.join(texts[:_MOST_NAMED])}.\n"
        f"Resuming can change only {', '.join(_CHANGEABLE)}. For a new run, choose another "
        "run_dir; init_from= starts it from these weights."
    )


def _is_changeable(key: str) -> bool:
    return any(f"{key}.".startswith(f"{each}.") for each in _CHANGEABLE)


def differences(saved: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, str]:
    """A setting that only one of them has counts as null in the other."""
    theirs, ours = comparable_settings(saved), comparable_settings(given)
    return {
        key: f"{key} is {spell(theirs.get(key))} there, not {spell(ours.get(key))}"
        for key in theirs | ours
        if not _is_same(theirs.get(key), ours.get(key))
        and not (key == "init_from" and _has_moved(theirs.get(key), ours.get(key)))
    }


def _is_same(saved: Any, given: Any) -> bool:
    if isinstance(saved, Mapping) and isinstance(given, Mapping):
        return saved.keys() == given.keys() and all(_is_same(saved[k], given[k]) for k in saved)
    if isinstance(saved, list) and isinstance(given, list):
        return len(saved) == len(given) and all(map(_is_same, saved, given))
    if isinstance(saved, float) and isinstance(given, float) and math.isnan(saved):
        return math.isnan(given)
    return saved == given or is_same_target(saved, given)


def _has_moved(saved: Any, given: Any) -> bool:
    if not (isinstance(saved, str) and isinstance(given, str)):
        return False
    return Path(saved).name == Path(given).name and not Path(saved).exists()
