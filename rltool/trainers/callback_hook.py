"""Joins a user's callback to the loop."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from rltool.envs import Episode
from rltool.errors import UsageError
from rltool.storage import exact_json
from rltool.trainers.callbacks import Callback, LiveRun, check_callbacks, overridden_methods
from rltool.trainers.hooks import Hook, Stop
from rltool.trainers.training import Training

_ARRAY = "$array"
# The callback's method that each of these serves. The others of the hook are always called.
_SERVES = {
    "after_episodes": "on_episode_end",
    "after_learning": "after_learning",
    "after_evaluation": "on_evaluation",
}


def hooks_of(callbacks: Sequence[Callback | Hook], training: Training) -> list[Hook]:
    check_callbacks(callbacks, also=Hook)
    return [each if isinstance(each, Hook) else CallbackHook(each, training) for each in callbacks]


class CallbackHook(Hook):
    def __init__(self, callback: Callback, training: Training) -> None:
        self._callback, self._run = callback, LiveRun(training)
        self._overridden = overridden_methods(callback)
        self._has_started = self._was_stop_heard = False

    @property
    def name(self) -> str:
        return f"callback {type(self._callback).__name__}"

    def follows(self, method: str) -> bool:
        return _SERVES[method] in self._overridden if method in _SERVES else super().follows(method)

    def on_start(self, training: Training) -> None:
        if not self._has_started:  # A StepTrainer also starts after each of its own evaluations.
            self._has_started, self._run.has_ended = True, False
            self._callback.on_start(self._run)
            self.state_dict()  # A state that cannot be saved is refused now.

    def after_episodes(self, training: Training, episodes: Sequence[Episode]) -> None:
        for episode in episodes:
            for tracker in training.trackers:
                if episode.row >= tracker.rows.start:
                    self._run.agent = tracker.agent
            self._callback.on_episode_end(self._run, episode)

    def after_learning(self, training: Training) -> None:
        self._callback.after_learning(self._run)

    def after_evaluation(self, training: Training) -> None:
        for tracker in training.trackers:
            if tracker.evaluation is not None:  # A run without an env plays no episodes.
                self._run.agent = tracker.agent
                self._callback.on_evaluation(self._run, tracker.evaluation)

    def on_end(self, training: Training, summary: Mapping[str, Any]) -> None:
        self._has_started, self._run.has_ended = False, True
        self._callback.on_end(self._run, summary)

    def wants_stop(self, training: Training) -> Stop | None:
        self._was_stop_heard = self._run.stop_reason is not None
        return None if self._run.stop_reason is None else Stop(self._run.stop_reason, "callbacks")

    def state_dict(self) -> dict[str, Any]:
        """A stop that has taken effect is left out, so that the run can be extended."""
        stop_reason = None if self._was_stop_heard else self._run.stop_reason
        state = _savable(self._callback.state_dict(), f"{type(self._callback).__name__}'s state")
        return {"callback": exact_json.encode(state), "stop_reason": stop_reason}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._run.stop_reason = state["stop_reason"]
        self._callback.load_state_dict(_as_given(exact_json.decode(state["callback"])))


def _savable(value: Any, place: str) -> Any:
    """Marks the arrays, since a checkpoint gives every one back as a tensor."""
    if type(value) is dict:
        return {_savable(k, place): _savable(item, f"{place}[{k!r}]") for k, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_savable(item, f"{place}[{i}]") for i, item in enumerate(value))
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {_ARRAY: value}
    if isinstance(value, str | int | float | np.number | np.bool_ | torch.Tensor | None):
        return value
    raise UsageError(
        f"{place} is a {type(value).__name__}. A checkpoint keeps dicts, lists, tuples, text, "
        "numbers, and arrays and tensors of numbers, so let state_dict give those."
    )


def _as_given(value: Any) -> Any:
    if isinstance(value, dict):
        if _ARRAY in value:
            return np.array(np.asarray(value[_ARRAY]))
        return {key: _as_given(item) for key, item in value.items()}
    return type(value)(map(_as_given, value)) if isinstance(value, list | tuple) else value
