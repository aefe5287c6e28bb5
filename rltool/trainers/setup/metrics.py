"""Tries out the metrics that a config names, before any training is spent on them."""

from collections.abc import Mapping
from typing import Any

from rltool.envs import EnvSettings
from rltool.envs.trials.metric_trial import Wanted, check_metrics, wanted_by
from rltool.metrics import HELD_OUT, RETURN
from rltool.seeding import global_streams_seeded
from rltool.storage.eval_env import evaluated_env
from rltool.trainers.evaluation.env import make_evaluation_env
from rltool.trainers.setup.env_config import is_made_once


def try_metrics(config: Mapping[str, Any]) -> set[str]:
    """Refuses those that the env does not give. Returns those that are in no more doubt."""
    if not (config["trainer"]["check_metrics"] and config["env"]):
        return set()
    training, metric = EnvSettings.of(config["env"]), config["trainer"]["metric"]
    metric = RETURN if metric.startswith(HELD_OUT) and config["dataset"] else metric
    is_evaluated_apart = bool(config["eval_env"])
    settled = set(wanted_by(metric, training.metrics))
    wanted = wanted_by(None if is_evaluated_apart else metric, training.metrics)
    settled -= _tried(training.against_chance(), wanted, "random play").keys()
    if is_evaluated_apart and not is_made_once(training):
        evaluation = EnvSettings.of(evaluated_env(config))
        wanted = wanted_by(metric, config["eval_env"].get("metrics") or ())
        _tried(evaluation, wanted, "random play on eval_env")
    return settled


def _tried(settings: EnvSettings, wanted: Wanted, play: str) -> Wanted:
    """A copy of its own is played, so that the run is the same with and without the trial."""
    if not wanted or is_made_once(settings):
        return wanted
    with global_streams_seeded(0), make_evaluation_env(settings) as env:
        return check_metrics(env, wanted, play)
