"""The training loop: collect, learn, and then log, evaluate and save when due."""

import logging
import math
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from operator import attrgetter
from typing import Any, ClassVar

from rltool.agents.base.learner import Learner
from rltool.envs import Episode, wrap_env
from rltool.errors import UsageError
from rltool.rollouts.collect import collector_for, end_episodes_in, is_collecting_from, wrapped
from rltool.rollouts.scopes import check_fit, rows_of
from rltool.runs import RunDirectory
from rltool.trainers.agent_tracker import AgentTracker, by_name
from rltool.trainers.checkpointer import Checkpointer
from rltool.trainers.evaluation.run_evaluator import RunEvaluator, render
from rltool.trainers.meters import Clock, Interval
from rltool.trainers.progress import Progress, Watcher
from rltool.trainers.settings import TrainerSettings
from rltool.trainers.stopping import CutShort, Signals, met_rule
from rltool.trainers.summary import conclude, mean_of

_SECONDS_BETWEEN_REPORTS = 0.2
_timesteps_of = attrgetter("timesteps")


class SequentialTrainer:
    """Trains on `env`. It evaluates as it goes if given `evaluation_env`, and writes given `run`.

    `agents` is one agent, a list, or a dict by name. Each plays a scope of the env's copies:
    `scopes` has their sizes, by default those that the agents were made for. Several agents each
    write into a folder of their own in `run`. A `run` that was opened with `resume` is loaded here.
    """

    Settings: ClassVar[type[TrainerSettings]] = TrainerSettings

    def __init__(
        self,
        env: Any,
        agents: Learner | Sequence[Learner] | Mapping[str, Learner],
        cfg: Mapping[str, Any] | None = None,
        *,
        scopes: Sequence[int] | None = None,
        evaluation_env: Any = None,
        run: RunDirectory | None = None,
        watcher: Watcher | None = None,
    ) -> None:
        self.settings = settings = self.Settings.of(cfg or {})
        named = by_name(agents)
        self.agents, self._given = list(named.values()), agents
        self._source, self.env = env, wrapped(env)
        check_fit(self.agents, self.env, scopes)
        if self.timesteps >= settings.timesteps:
            raise UsageError(
                f"timesteps ({settings.timesteps:,}) includes the {self.timesteps:,} that were "
                "collected before, so there is nothing to do. Give the new total."
            )
        self._ranks = self.agents[0].ranks
        if not self._ranks.is_first:
            evaluation_env = run = watcher = None
        elif settings.eval_video and (evaluation_env is None or run is None):
            raise UsageError("eval_video needs an evaluation_env to film, and a run to write to.")
        elif evaluation_env is None:
            settings.refuse_evaluations("there is no evaluation_env")
        self._has_one_env = evaluation_env is env
        self._run, self._watcher = run, watcher or Watcher()
        self._named_trackers = {
            name: AgentTracker(agent, rows, run.for_agent(name) if run and len(named) > 1 else run)
            for (name, agent), rows in zip(named.items(), rows_of(self.agents), strict=True)
        }
        self._trackers = list(self._named_trackers.values())
        self._evaluator: RunEvaluator | None = None
        if evaluation_env is not None:
            played_on = self.env if self._has_one_env else wrap_env(evaluation_env)
            self._evaluator = RunEvaluator(self.agents, played_on, settings)
        self._signals, self._owes_evaluation = Signals(), False
        self._after_step: Callable[[Any], None] | None = None
        if not settings.headless:
            self._after_step = lambda step: render(self.env)
        self._logging = Interval.of(settings.log_interval, settings.timesteps / 100, self.timesteps)
        evaluating = settings.eval_interval
        if self._has_one_env and settings.target_return is None and not settings.patience_evals:
            evaluating = evaluating or 0  # each ends the running episodes, so none comes unasked
        self._evaluating = Interval.of(evaluating, settings.timesteps / 10, self.timesteps)
        self._next_report = 0.0
        self._quiet_until = 0.0  # the timesteps before which no interval is due
        self._clock, self._ended_at = Clock(), self.timesteps
        self._checkpointer = Checkpointer(self._named_trackers, run, settings)
        if self._checkpointer.resumes:
            collector_for(self.agents, self._source, self.env)  # whose episodes are then replaced
            if not self._checkpointer.restore(self):
                end_episodes_in(self._source)

    @property
    def timesteps(self) -> int:
        """Of all agents together."""
        return sum(map(_timesteps_of, self.agents))

    def train(self) -> Any:
        """Returns the run's summary. A signal or a stop rule ends it early, saved."""
        with self._signals as signals:
            try:
                self._begin()
                while not ((caught := max(self._ranks.each(signals.caught))) or self._is_over):
                    self._iterate(self.settings.timesteps)
                self._clock.stop()
                if not self._is_over:
                    self.save()
            except KeyboardInterrupt:  # a second one, which is not to wait for a save
                caught = signal.SIGINT
            except Exception as error:
                # The signal may have ended the env's workers, too.
                if not (signals.caught and self._checkpointer.saved_timesteps == self.timesteps):
                    with suppress(UsageError):  # a full disk takes no summary either
                        self._conclude(status="failed", error=f"{type(error).__name__}: {error}")
                    raise
                logging.getLogger("rltool").warning("While stopping: %s", error)
                caught = signals.caught
            if caught:
                return self._conclude(status="interrupted", reason=signal.Signals(caught).name)
            return self._conclude_finished()

    def save(self) -> None:
        """Writes a checkpoint that the run can be resumed from. Under torchrun, on every rank."""
        is_collecting = is_collecting_from(self.agents, self._source)
        why_no_env = None if is_collecting else "none of training was under way in the env"
        self._checkpointer.save(self.state_dict(), self.env, why_no_env)

    def _iterate(self, most_steps: int) -> None:
        """Steps until an agent is due to learn. Between two calls, the run's state is whole."""
        trackers, total = self._trackers, self.settings.timesteps
        n_steps = min(most_steps, math.ceil((total - self.timesteps) / self._timesteps_in_a_step))
        for tracker in trackers:
            n_steps = min(n_steps, tracker.steps_to_learn)
        try:
            n_steps, episodes = self._collect(n_steps)
        except Exception:
            self._save_after_env_failure("the env failed in the middle of a step")
            raise
        if episodes:
            self._count_episodes(episodes)
        now = self.timesteps
        at_end = now >= total
        due = [each for each in trackers if each.count_down(n_steps, at_end)]
        if due or at_end:
            self._learn(due)
            if now >= self._quiet_until or time.perf_counter() >= self._next_report:
                self._check_in(now, at_end)

    def _collect(self, n_steps: int) -> tuple[int, list[Episode]]:
        """How many steps were taken, which a signal can make fewer, and the episodes that ended."""
        after_step, signals = self._after_step, self._signals
        if n_steps == 1 or self._ranks.count > 1:  # ranks must all take the same number
            return n_steps, self._collector.collect(self.agents, n_steps, after_step)
        ended: list[list[Episode]] = []

        def watch(step: Any) -> None:
            ended.append(step.episodes)
            if after_step is not None:
                after_step(step)
            if signals.caught:
                signals.cut_if_late()

        with suppress(CutShort):
            self._collector.collect(self.agents, n_steps, watch)
        return len(ended), list(chain.from_iterable(ended))

    def _check_in(self, now: int, at_end: bool) -> None:
        """Evaluates, logs, saves and reports, as far as those are due."""
        reason, was_owed = None if at_end else self._met_rule(), self._owes_evaluation
        evaluated = (self._evaluating.due(now) or was_owed or at_end or reason) and self._evaluate()
        self._owes_evaluation = self._ranks.from_first(self._owes_evaluation)
        if self._owes_evaluation:
            return  # the resumed run does all of this
        if evaluated and not at_end:
            reason = self._met_rule()
        if self._logging.due(now) or at_end or reason or evaluated:
            for tracker in self._trackers:
                tracker.log(self._clock.train_s)
        if at_end:
            self._ended_at = now
        self._stop_reason, saves = self._ranks.from_first((reason, self._checkpointer.is_due(now)))
        self._is_over = at_end or bool(self._stop_reason)
        if self._is_over:
            self._clock.stop()
        elif evaluated and self._has_one_env:
            self._start_collecting()
        if saves or was_owed or self._is_over:
            self.save()
        if self._is_over or time.perf_counter() >= self._next_report:
            self._report()
        if self._ranks.count == 1:  # whose clocks would not agree on when to check in
            intervals = self._logging, self._evaluating, self._checkpointer
            self._quiet_until = min(self.settings.timesteps, *(each.next_due for each in intervals))

    def _save_after_env_failure(self, why_no_env: str | None) -> None:
        """Keeps the progress when an env fails. Ranks could not agree on where they are."""
        for tracker in self._trackers:
            tracker.check_finite()  # which would be why the env failed
        if self._ranks.count == 1 and self.timesteps > self._checkpointer.saved_timesteps:
            try:
                self._checkpointer.save(self.state_dict(), self.env, why_no_env)
            except UsageError as error:  # the env's error matters more
                logging.getLogger("rltool").warning("The latest steps were not saved. %s", error)

    def eval(self) -> Any:
        """Plays `eval_episodes` with each agent, deterministically, and learns nothing.

        Returns an `Evaluation` for each, in the form of `agents`. Without an `evaluation_env` it
        plays on all copies of the training env, whose running episodes end.
        """
        if self._evaluator is None or self._has_one_env:
            end_episodes_in(self._source)
        results = (
            self._evaluator or RunEvaluator(self.agents, self.env, self.settings)
        ).on_request()
        if isinstance(self._given, Mapping):
            return dict(zip(self._given, results, strict=True))
        return results[0] if isinstance(self._given, Learner) else results

    def state_dict(self) -> dict[str, Any]:
        """The loop's own. The agents, their memories and the env each have theirs."""
        parts = self._stateful_parts().items()
        own = {"ended_at": self._ended_at, "owes_evaluation": self._owes_evaluation}
        return {name: part.state_dict() for name, part in parts} | own

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._stateful_parts().items():
            part.load_state_dict(state[name])
        self._ended_at = state["ended_at"]
        self._owes_evaluation = state.get("owes_evaluation", False)  # older runs owe none

    def _stateful_parts(self) -> dict[str, Any]:
        meters = {"log": self._logging, "eval": self._evaluating, "clock": self._clock}
        return meters | {f"agent {name}": each for name, each in self._named_trackers.items()}

    def _begin(self) -> None:
        self._clock.start()
        self._next_report = self._quiet_until = 0.0
        self._timesteps_in_a_step = sum(self._ranks.each(self.env.num_envs))
        for tracker in self._trackers:
            agent = tracker.agent
            agent.budget = math.ceil(self.settings.timesteps * agent.num_envs / self.env.num_envs)
        at_end = self.timesteps >= self.settings.timesteps
        # A resumed run may have stopped already. A new one takes a step first, to have an end.
        was_under_way = self.timesteps and not at_end
        self._stop_reason = self._ranks.from_first(self._met_rule() if was_under_way else None)
        self._is_over = at_end or bool(self._stop_reason)
        # A final evaluation that failed is owed too.
        if self._owes_evaluation or (at_end and self._ended_at < self.timesteps):
            self._is_over = False
            self._check_in(self.timesteps, at_end)
        if not (self._is_over or self._owes_evaluation):
            self._start_collecting()

    def _start_collecting(self) -> None:
        """Goes on with the running episodes, or starts fresh ones where those were ended."""
        self._collector = collector_for(self.agents, self._source, self.env)

    def _met_rule(self) -> str | None:
        return met_rule(self.settings, self._trackers, self._clock)

    def _learn(self, due: list[AgentTracker]) -> None:
        for tracker in due:
            tracker.learn()

    def _count_episodes(self, episodes: list[Episode]) -> None:
        for tracker in self._trackers:
            start, stop = tracker.rows.start, tracker.rows.stop
            tracker.averages.add_episodes(each for each in episodes if start <= each.row < stop)

    def _evaluate(self) -> bool:
        """Whether the agents were evaluated. If a signal prevents it, the evaluation is owed."""
        self._owes_evaluation = False
        if self._evaluator is None:
            return False
        began = time.perf_counter()
        if self._has_one_env:
            end_episodes_in(self._source)
        for tracker in self._trackers:
            tracker.check_finite()
        try:
            results = self._evaluator.during_training(self._signals.cut_if_late)
        except CutShort:
            self._owes_evaluation = True
        except Exception:
            self._owes_evaluation = bool(self._signals.caught)  # which may have ended a simulator
            self._save_after_env_failure(
                "the env failed in an evaluation" if self._has_one_env else None
            )
            raise
        else:
            for tracker, (result, clip) in zip(self._trackers, results, strict=True):
                tracker.note_evaluation(result, clip)
        self._clock.aside_s += time.perf_counter() - began
        return not self._owes_evaluation

    def _report(self) -> None:
        trackers = self._trackers
        speed = sum(each.steps_per_s(self._clock.train_s) for each in trackers)
        recent = mean_of(each.averages.recent_return for each in trackers)
        evaluated = mean_of(each.evaluation.mean_return for each in trackers if each.evaluation)
        self._watcher.progressed(Progress(self.timesteps, speed, recent, evaluated))
        self._next_report = time.perf_counter() + _SECONDS_BETWEEN_REPORTS

    def _conclude_finished(self) -> dict[str, Any]:
        if self._stop_reason:
            return self._conclude(status="stopped", reason=self._stop_reason)
        return self._conclude(status="completed")

    def _conclude(self, **outcome: str) -> dict[str, Any]:
        self._clock.stop()
        return conclude(self._named_trackers, self._run, self._clock.train_s, **outcome)
