"""The places at which other code joins the training loop."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from rltool.envs import Episode
from rltool.trainers.training import Training


class Stop(NamedTuple):
    """Why a run ends early. The summary has these as `reason` and `stop_rule`."""

    reason: str  # This completes the sentence "Stopped early: ...".
    rule: str | None = None  # The key of the setting that stopped the run, if one did.


class Hook:
    """Joins the loop by overriding some of these methods. The others are never called.

    A hook adds to the curves with `training.log`. Under torchrun every rank calls its own hooks,
    but only the first evaluates, and only its `wants_stop` counts.
    """

    @property
    def name(self) -> str:
        """Checkpoints keep the hook's state under this."""
        return type(self).__name__

    def follows(self, method: str) -> bool:
        """Whether the loop is to call that method."""
        return getattr(type(self), method) is not getattr(Hook, method)

    def on_start(self, training: Training) -> None:
        """Training starts or goes on. If the run is resumed, its state has been loaded."""

    def before_collecting(self, training: Training) -> None:
        """Steps follow at once, with no checkpoint in between."""

    def after_step(self, training: Training, step: Any) -> None:
        """Every env has taken a step, and the agents have recorded it."""

    def after_episodes(self, training: Training, episodes: Sequence[Episode]) -> None:
        """These training episodes have ended since the last call."""

    def after_learning(self, training: Training) -> None:
        """The agents that were due have learned."""

    def after_evaluation(self, training: Training) -> None:
        """Each of `training.trackers` has a new `evaluation`."""

    def on_progress(self, training: Training) -> None:
        """Is called a few times a second at most, and when the run completes or stops."""

    def on_end(self, training: Training, summary: Mapping[str, Any]) -> None:
        """The run has ended, in whatever way, and its curves and summary are written."""

    def wants_stop(self, training: Training) -> Stop | None:
        """Why the run should stop now, if it should. It is then evaluated and saved.

        The loop asks when it resumes, after each evaluation, and a few times a second. If the hook
        follows steps, episodes or learning, the loop also asks whenever agents have learned, so
        that the place where the run stops does not depend on the machine's speed.
        """
        return None

    def state_dict(self) -> dict[str, Any]:
        """Plain data and tensors, which each checkpoint keeps for `load_state_dict`."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Is called when a run is resumed, if its checkpoint has a state for this hook."""


class Calls(list[Callable[..., Any]]):
    """One method of each hook that overrides it. Calling the list calls them in order."""

    def __call__(self, *arguments: Any) -> None:
        for call in self:
            call(*arguments)


class Hooks:
    """All hooks of a run. Where speed matters, the loop skips a `Calls` that is empty."""

    def __init__(self, hooks: Sequence[Hook], training: Training) -> None:
        def calls(method: Callable[..., Any]) -> Calls:
            users = [hook for hook in hooks if hook.follows(method.__name__)]
            return Calls(partial(getattr(hook, method.__name__), training) for hook in users)

        self.on_start = calls(Hook.on_start)
        self.before_collecting = calls(Hook.before_collecting)
        self.after_step = calls(Hook.after_step)
        self.after_episodes = calls(Hook.after_episodes)
        self.after_learning = calls(Hook.after_learning)
        self.after_evaluation = calls(Hook.after_evaluation)
        self.on_progress = calls(Hook.on_progress)
        self.on_end = calls(Hook.on_end)
        self._wants_stop = calls(Hook.wants_stop)
        self.may_stop_after_any_learning = any(
            hook.follows("wants_stop") and hook.follows(method)
            for hook in hooks
            for method in ("after_step", "after_episodes", "after_learning")
        )
        self._by_name = _by_name(hooks)

    def wanted_stop(self) -> Stop | None:
        """The answer of the first hook that wants the run to stop."""
        return next(filter(None, (ask() for ask in self._wants_stop)), None)

    def state_dict(self) -> dict[str, Any]:
        return {name: state for name, hook in self._by_name.items() if (state := hook.state_dict())}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """A hook that the saved run did not have starts afresh."""
        for name, hook in self._by_name.items():
            if name in state:
                hook.load_state_dict(state[name])


def _by_name(hooks: Sequence[Hook]) -> dict[str, Hook]:
    """Numbers the hooks within their class, so that one of another class displaces no state."""
    counts: Counter[str] = Counter()
    named = {}
    for hook in hooks:
        counts[hook.name] += 1
        named[f"{hook.name} {counts[hook.name]}"] = hook
    return named
