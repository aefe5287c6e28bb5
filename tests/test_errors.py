"""Errors and summaries carry their facts as fields."""

import json
import pickle

import pytest

from rltool.config.overrides import SeveralValues
from rltool.errors import Diverged, MissingSetting, RefusedEnvValue, UnknownSetting, UsageError
from rltool.experiments.outcomes import RunOutcome
from rltool.storage.endings import failure_fields, with_fields_from_released_text


@pytest.mark.parametrize(
    ("error", "fields"),
    [
        (Diverged("Too far.\nGo back."), {"problem": "Too far.", "remedy": "Go back."}),
        (RefusedEnvValue("NaN.", "Mend it."), {"problem": "NaN.", "remedy": "Mend it."}),
        (UnknownSetting("agent.gama", iter(["gamma"])), {"key": "agent.gama", "known": ["gamma"]}),
        (MissingSetting("model", "width"), {"section": "model", "name": "width"}),
        (SeveralValues("seed", "1,2"), {"key": "seed", "value": "1,2"}),
    ],
)
def test_an_error_reaches_another_process_whole(error, fields):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy)) == (type(error), str(error))
    assert {name: getattr(copy, name) for name in fields} == fields


@pytest.mark.parametrize(
    ("error", "status", "cause"),
    [
        (Diverged("In other words.\nLower it."), "diverged", "In other words."),
        (
            UsageError("The env says: Training diverged"),
            "failed",
            "The env says: Training diverged",
        ),
        (RuntimeError("Training diverged\nmore"), "failed", "RuntimeError: Training diverged"),
    ],
)
def test_divergence_is_told_by_the_errors_class_and_not_its_words(error, status, cause):
    stored = json.loads(json.dumps(failure_fields(error)))
    assert (
        RunOutcome.of(stored) == RunOutcome.of_exception(error) == RunOutcome(None, status, cause)
    )


def test_released_summaries_are_understood_by_their_text():
    cause = "Training diverged: the loss is nan at timestep 64."
    failed = {"status": "failed", "error": f"UsageError: {cause}\nLower agent.learning_rate."}
    assert RunOutcome.of(failed) == RunOutcome(None, "diverged", cause)
    stopped = {"status": "stopped", "reason": "the time reached trainer.time_limit_s=1.5"}
    assert with_fields_from_released_text(stopped)["stop_rule"] == "trainer.time_limit_s"
    assert with_fields_from_released_text(stopped | {"stop_rule": None})["stop_rule"] is None
