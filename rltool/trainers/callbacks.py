"""Users' own code in the training loop."""

import difflib
import inspect
import numbers
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rltool.envs import BatchedEnv, Episode
from rltool.errors import UsageError
from rltool.trainers.evaluation.evaluator import Evaluation
from rltool.trainers.training import Training

_OF_RLTOOL = ("episode/", "eval/", "final/", "info/", "loss/", "time/", "train/")


class LiveRun:
    """A run while it trains, as a callback sees it.

    Of several `agents`, `agent` is the one whose episode or evaluation a call is about.
    """

    def __init__(self, training: Training) -> None:
        self._training = training
        self.agents: list[Any] = training.agents
        self.agent: Any = training.agents[0]
        self.env: BatchedEnv = training.env
        self.stop_reason: str | None = None
        self.has_ended = False

    @property
    def timesteps(self) -> int:
        return self._training.timesteps

    @property
    def total_timesteps(self) -> int:
        return self._training.length

    @property
    def path(self) -> Path | None:
        return None if self._training.run is None else self._training.run.path

    def log(self, name: str, value: float) -> None:
        """Adds to the curve `name`, whose next point is the mean of what was logged until then."""
        if self.has_ended:
            raise UsageError(f"The curves are written before on_end, so it cannot log {name}.")
        if not isinstance(name, str) or name == "timesteps" or name.startswith(_OF_RLTOOL):
            raise UsageError(
                f"A callback cannot log under {name!r}. Choose a text that is not timesteps, and "
                f"that starts with none of {' '.join(_OF_RLTOOL)}"
            )
        if getattr(value, "shape", None) in ((), (1,)):
            value = value.item()  # type: ignore[attr-defined]
        if not isinstance(value, numbers.Real):
            raise UsageError(f"A callback can log one number as {name}, not {value!r}.")
        self._training.log({name: float(value)})

    def set_env_attributes(self, **values: Any) -> None:
        """Sets them in every copy of the training env, in whichever process."""
        self.env.set_attributes(**values)

    def stop(self, reason: str = "a callback asked for it") -> None:
        """Ends the run when the agents have next learned. It is then evaluated and saved."""
        self.stop_reason = str(reason)


class Callback:
    """Override any of these methods. The loop spends no time on the others."""

    def on_start(self, run: LiveRun) -> None:
        """Training starts, or goes on after `load_state_dict`."""

    def on_episode_end(self, run: LiveRun, episode: Episode) -> None:
        """A training episode has ended. The call comes before the agents next learn."""

    def after_learning(self, run: LiveRun) -> None:
        """The agents that were due have learned."""

    def on_evaluation(self, run: LiveRun, evaluation: Evaluation) -> None:
        """`run.agent` has been evaluated."""

    def on_end(self, run: LiveRun, summary: Mapping[str, Any]) -> None:
        """The run has ended, in whatever way, and its files are written."""

    def state_dict(self) -> dict[str, Any]:
        """What each checkpoint is to keep: plain data, arrays and tensors."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Takes back what `state_dict` gave, when the run is resumed."""


_METHODS = [name for name in vars(Callback) if not name.startswith("_")]


def overridden_methods(callback: Callback) -> set[str]:
    own = {name: inspect.getattr_static(callback, name) for name in _METHODS}
    return {name for name, method in own.items() if method is not vars(Callback)[name]}


def check_callbacks(callbacks: Any, also: type = Callback) -> None:
    """Refuses now what the loop would never call, or would fail to call hours later."""
    if isinstance(callbacks, str) or not isinstance(callbacks, Sequence):
        raise UsageError(f"callbacks takes a list, not {callbacks!r}.")
    for callback in callbacks:
        if isinstance(callback, Callback):
            _check_methods(callback)
        elif inspect.isclass(callback) and issubclass(callback, Callback):
            raise UsageError(f"A trainer takes a callback as an object: {callback.__name__}()")
        elif not isinstance(callback, also):
            raise UsageError(f"A callback must derive from rltool.Callback; {callback!r} does not.")


def _check_methods(callback: Callback) -> None:
    kind, known = type(callback).__name__, ", ".join(_METHODS)
    for name in dir(type(callback)):
        if name in _METHODS or name.startswith("_") or not callable(getattr(type(callback), name)):
            continue
        is_near = difflib.get_close_matches(name, _METHODS, 1, cutoff=0.85)
        if is_near or name.startswith(("on_", "after_", "before_")):
            meant = is_near or difflib.get_close_matches(name, _METHODS, 1)
            raise UsageError(
                f"Nothing would call {kind}.{name}.{f' Did you mean {meant[0]}?' if meant else ''}"
                f"\nA callback's methods are {known}. Start a helper's name with _."
            )
    overridden = overridden_methods(callback)
    if not overridden:
        raise UsageError(f"{kind} would do nothing, since it overrides none of {known}.")
    if len(overridden & {"state_dict", "load_state_dict"}) == 1:
        raise UsageError(f"To resume, {kind} needs both state_dict and load_state_dict.")
    for name in overridden:
        arguments = list(inspect.signature(getattr(Callback, name)).parameters)
        try:
            inspect.signature(getattr(callback, name)).bind(*arguments[1:])
        except TypeError:
            raise UsageError(f"{kind}.{name} must take ({', '.join(arguments)}).") from None
