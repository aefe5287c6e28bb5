"""The training loop: collect, learn, and then log, evaluate and save when due."""

import logging
import signal
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar

from rltool.agents.base.learner import Learner
from rltool.envs import wrap_env
from rltool.errors import UsageError
from rltool.rollouts.collect import collector_left_with, leave_with_agents
from rltool.rollouts.collector import Collector
from rltool.rollouts.loop import CutShort
from rltool.rollouts.offline import UpdateCounter
from rltool.rollouts.scopes import check_fit
from rltool.runs import RunDirectory
from rltool.storage.endings import failure_fields
from rltool.trainers.agent_tracker import AgentTracker, by_name
from rltool.trainers.callback_hook import hooks_of
from rltool.trainers.callbacks import Callback
from rltool.trainers.checkpointer import Checkpointer
from rltool.trainers.curriculum import task_hooks
from rltool.trainers.description import describe_objects
from rltool.trainers.evaluation.run_evaluator import RunEvaluator
from rltool.trainers.hooks import Hook, Hooks, Stop
from rltool.trainers.metric_check import MetricCheck
from rltool.trainers.progress import ProgressReports, Rendering, Watcher
from rltool.trainers.self_play import opponent_hooks
from rltool.trainers.settings import TrainerSettings
from rltool.trainers.staggering import staggering_hooks
from rltool.trainers.stopping import Signals, StopRules
from rltool.trainers.summary import write_summary
from rltool.trainers.training import Training

_SECONDS_BETWEEN_REPORTS = 0.2


class SequentialTrainer:
    """Trains on `env`. It evaluates as it goes if given `evaluation_env`, and writes given `run`.

    `agents` is one agent, a list, or a dict by name. Each plays a scope of the env's copies:
    `scopes` has their sizes, by default those that the agents were made for. An offline agent is
    only evaluated in an env, and `env` may then be None. Several agents each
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
        callbacks: Sequence[Callback | Hook] = (),
    ) -> None:
        named = by_name(agents)
        self.agents, self._agents_as_given = list(named.values()), agents
        self._is_offline = any(agent.is_offline for agent in self.agents)
        self._collector: Any
        if self._is_offline:
            if len(self.agents) > 1 or scopes is not None:
                raise UsageError(
                    "An agent that learns from a dataset has no scope, and trains alone."
                )
            self._collector = UpdateCounter(self.agents[0])
            evaluation_env = env if evaluation_env is None else evaluation_env
            env = self._collector.env
        else:
            left = collector_left_with(self.agents, env)
            self._collector = left or Collector(env, self.agents, scopes=scopes)
            # A collector that was left has not seen the scopes.
            check_fit(self.agents, self._collector.env, scopes)
        self.env = self._collector.env
        settings = self.Settings.of(cfg or {}).with_staggering_for(self.agents)
        self.settings = settings = settings.for_agent(
            type(self.agents[0]), evaluation_env is not None
        )
        self._holds_out = self._is_offline and self.agents[0].holds_out
        settings.check_steps_left(sum(agent.timesteps for agent in self.agents))
        self._ranks = self.agents[0].ranks
        if self._ranks.is_first:
            settings.check_can_evaluate(
                evaluation_env is not None, run is not None, self._holds_out
            )
        else:
            evaluation_env = run = watcher = None

        envs = [(env, self.env)]
        if evaluation_env is not None and evaluation_env is not env:
            envs.append((evaluation_env, wrap_env(evaluation_env)))
        if run is not None and not run.has_config:
            real_envs = envs[1:] if self._is_offline else envs  # Its training env is a stand-in.
            describe_objects(run, type(self), settings, named, real_envs)
        self._training = training = Training(named, self.env, settings, run)
        self._metric_check = MetricCheck(training)
        self._hooks = Hooks(self._make_hooks(watcher) + hooks_of(callbacks, training), training)
        self._checkpointer, self._signals = Checkpointer(training), Signals()
        self._evaluates_on_training_env = evaluation_env is env
        self._evaluator: RunEvaluator | None = None
        if evaluation_env is not None:
            played_on = envs[-1][1]
            self._evaluator = RunEvaluator(self.agents, played_on, settings)
        eval_interval = settings.eval_interval
        if evaluation_env is env and not settings.stops_on_evaluations:
            eval_interval = eval_interval or 0  # They end the running episodes, so none is unasked.
        self._log_interval = training.interval(settings.log_interval, times_by_default=100)
        self._eval_interval = training.interval(eval_interval, times_by_default=10)
        self._owes_evaluation = False  # It is true once a signal has prevented an evaluation.
        self._completed_at = training.position  # This is where a final evaluation last took place.

        if self._checkpointer.resumes:
            self._start_collecting()  # The saved episodes then replace these.
            if not self._checkpointer.restore(self.load_state_dict):
                self._collector.end_episodes()

    def _make_hooks(self, watcher: Watcher | None) -> list[Hook]:
        hooks: list[Hook] = [
            *task_hooks(self._training),
            *opponent_hooks(self._training),
            *staggering_hooks(self._training),
            StopRules(),
        ]
        if self._metric_check.wanted:
            hooks.append(self._metric_check)
        if watcher is not None:
            hooks.append(ProgressReports(watcher))
        if not self.settings.headless:
            hooks.append(Rendering())
        return hooks

    @property
    def timesteps(self) -> int:
        """The timesteps of all agents together."""
        return self._training.timesteps

    def train(self) -> Any:
        """Returns the run's summary. A signal or a stop rule ends it early, saved."""
        with self._signals as signals:
            try:
                self._start()
                while not ((caught := max(self._ranks.each(signals.caught))) or self._is_over):
                    self._iterate(self._training.steps_until_learning())
                self._training.clock.stop()
                if not self._is_over:
                    self.save()
                elif not caught:
                    self._score()
            except CutShort:  # The resumed run plays the final episodes again.
                caught = signals.caught
            except KeyboardInterrupt:  # Only a second Ctrl-C raises, and it waits for no save.
                caught = signal.SIGINT
            except Exception as error:
                # A signal may end the env's workers too, which is no failure once all is saved.
                if not signals.caught or self._checkpointer.has_unsaved_progress:
                    with suppress(UsageError):  # A full disk takes no summary either.
                        self._end(**failure_fields(error))
                    raise
                logging.getLogger("rltool").warning("While stopping: %s", error)
                caught = signals.caught
            if caught:
                return self._end(status="interrupted", reason=signal.Signals(caught).name)
            return self._end_finished()

    def _start(self) -> None:
        """Takes the run up where it stands, which for a resumed one may be its end."""
        self._training.start()
        self._hooks.on_start()
        self._next_check_in = self._next_report_s = 0.0
        position = self._training.position
        at_end = position >= self._training.length
        # A resumed run may have stopped already. A new one takes a step first, to have a result.
        stop = self._hooks.wanted_stop() if position and not at_end else None
        self._stop: Stop | None = self._ranks.from_first(stop)
        self._is_over = at_end or self._stop is not None
        final_evaluation_failed = at_end and self._completed_at < position
        if self._owes_evaluation or final_evaluation_failed:
            self._is_over = False
            self._check_in(position, at_end)
        if not (self._is_over or self._owes_evaluation):
            self._start_collecting()

    def _start_collecting(self) -> None:
        """Goes on with the running episodes, or starts fresh ones where those were ended."""
        if self._is_offline:
            return
        self._take_over_collector()
        leave_with_agents(self._collector)
        if not self._collector.is_under_way:
            if self.env.task is not None:
                self.env.task.train()
            self._collector.start_episodes()

    def _hand_env_to_evaluation(self) -> None:
        """Ends the running episodes. The next ones are of the final task, unrandomized."""
        self._collector.end_episodes()
        if self.env.task is not None:
            self.env.task.evaluate()

    def _take_over_collector(self) -> None:
        """The agents may have collected from the same batched env since this trainer was made."""
        left = collector_left_with(self.agents, self._collector.source)
        if left is not None and left.env is self.env:
            self._collector = left

    def _iterate(self, n_steps: int) -> None:
        """Collects, and lets the agents learn that are due. Between calls the run can be saved."""
        training, hooks = self._training, self._hooks
        after_step, deadline = hooks.after_step or None, self._signals.deadline
        if hooks.before_collecting:
            hooks.before_collecting()
        try:
            episodes = self._collector.collect(n_steps, after_step=after_step, deadline=deadline)
        except CutShort as cut:
            n_steps, episodes = cut.steps, list(cut.episodes)
        except Exception:
            failure = "the env failed in the middle of a step"
            self._checkpointer.save_after_env_failure(self.state_dict(), failure)
            raise
        if episodes:
            for tracker in training.trackers:
                tracker.note_episodes(episodes)
            hooks.after_episodes(episodes)
        position = training.position
        at_end = position >= training.length
        due = [each for each in training.trackers if each.count_down(n_steps, at_end)]
        if due or at_end:
            self._learn(due)
            if hooks.after_learning and due:
                hooks.after_learning()
            if position >= self._next_check_in or time.perf_counter() >= self._next_report_s:
                self._check_in(position, at_end)

    def _learn(self, due: list[AgentTracker]) -> None:
        for tracker in due:
            tracker.learn()

    def _check_in(self, position: int, at_end: bool) -> None:
        """Evaluates, logs, stops, saves and reports, as far as each of those is due."""
        training, hooks, was_owed = self._training, self._hooks, self._owes_evaluation
        stop = None if at_end else hooks.wanted_stop()
        evaluates = self._eval_interval.due(position) or was_owed or at_end or stop
        evaluated = evaluates and self._evaluate()
        self._owes_evaluation = self._ranks.from_first(self._owes_evaluation)
        if self._owes_evaluation:
            return  # The resumed run starts with this check-in.
        if evaluated and not at_end:
            stop = hooks.wanted_stop()

        if self._log_interval.due(position) or at_end or stop or evaluated:
            for tracker in training.trackers:
                tracker.log(training.clock.train_s)

        if at_end:
            self._completed_at = position
        self._stop, saves = self._ranks.from_first((stop, self._checkpointer.is_due(position)))
        self._is_over = at_end or self._stop is not None
        if self._is_over:
            training.clock.stop()
        elif evaluated and self._evaluates_on_training_env:
            self._start_collecting()
        if saves or was_owed or self._is_over:
            self.save()

        if self._is_over or time.perf_counter() >= self._next_report_s:
            hooks.on_progress()
            self._next_report_s = time.perf_counter() + _SECONDS_BETWEEN_REPORTS
        # Ranks check in after every iteration, since their clocks would not agree on when to.
        if self._ranks.count == 1 and not hooks.may_stop_after_any_learning:
            intervals = self._log_interval, self._eval_interval, self._checkpointer
            self._next_check_in = min(training.length, *(each.next_due for each in intervals))

    def _evaluate(self) -> bool:
        """Whether the agents were evaluated. If a signal prevents it, the evaluation is owed."""
        self._owes_evaluation = False
        if self._evaluator is None and not self._holds_out:
            return False
        began = time.perf_counter()
        if self._evaluates_on_training_env:
            self._hand_env_to_evaluation()
        self._training.check_finite()
        try:
            results = self._evaluator and self._evaluator.during_training(self._signals.cut_if_late)
        except CutShort:
            self._owes_evaluation = True
        except Exception:
            self._owes_evaluation = bool(self._signals.caught)  # It may have ended a simulator.
            failure = "the env failed in an evaluation"
            why_no_env = failure if self._evaluates_on_training_env else None
            self._checkpointer.save_after_env_failure(self.state_dict(), why_no_env)
            raise
        else:
            for index, tracker in enumerate(self._training.trackers):
                tracker.note_evaluation(*results[index] if results else (None, None))
            self._hooks.after_evaluation()
        self._training.clock.aside_s += time.perf_counter() - began
        return not self._owes_evaluation

    def confirm_metrics(self, names: Iterable[str]) -> None:
        """Internal: these were tried out beforehand, so the first episodes need not give them."""
        self._metric_check.confirm(names)

    def play_final_episodes_on(self, renew_env: Callable[[], Any]) -> None:
        """Internal: each final score is then played on what this gives, not on `evaluation_env`."""
        if self._evaluator is not None:
            self._evaluator.renew_env = renew_env

    def _score(self) -> None:
        """Plays the final episodes, once the finished run is saved."""
        if self._evaluator is not None:
            if self._evaluates_on_training_env:
                self._hand_env_to_evaluation()
            self._evaluator.score(self._training.trackers, self._signals.cut_if_late)

    def _end_finished(self) -> dict[str, Any]:
        if self._stop is None:
            return self._end(status="completed")
        return self._end(status="stopped", reason=self._stop.reason, stop_rule=self._stop.rule)

    def _end(self, **outcome: Any) -> dict[str, Any]:
        self._training.clock.stop()
        summary = write_summary(self._training, outcome)
        self._hooks.on_end(summary)
        return summary

    def eval(self) -> Any:
        """Plays `eval_episodes` with each agent, deterministically, and learns nothing.

        Returns an `Evaluation` for each, in the form of `agents`. Without an `evaluation_env` it
        plays on all copies of the training env, whose running episodes end.
        """
        if self._evaluator is None or self._evaluates_on_training_env:
            self._hand_env_to_evaluation()
        evaluator = self._evaluator or RunEvaluator(self.agents, self.env, self.settings)
        results = evaluator.on_request()
        if isinstance(self._agents_as_given, Mapping):
            return dict(zip(self._agents_as_given, results, strict=True))
        return results[0] if isinstance(self._agents_as_given, Learner) else results

    def save(self) -> None:
        """Writes a checkpoint that the run can be resumed from. Under torchrun, on every rank."""
        self._take_over_collector()
        is_collecting = self._collector.is_under_way and not self._is_offline
        why_no_env = None if is_collecting else "none of training was under way in the env"
        self._checkpointer.save(self.state_dict(), why_no_env)

    def state_dict(self) -> dict[str, Any]:
        """The state of the loop and its hooks. The agents, memories and env each have their own."""
        state = {name: part.state_dict() for name, part in self._stateful_parts().items()}
        return state | {"ended_at": self._completed_at, "owes_evaluation": self._owes_evaluation}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        state = {"hooks": {}, "owes_evaluation": False, **state}  # Older runs saved neither.
        for name, part in self._stateful_parts().items():
            part.load_state_dict(state[name])
        self._completed_at, self._owes_evaluation = state["ended_at"], state["owes_evaluation"]

    def _stateful_parts(self) -> dict[str, Any]:
        trackers = self._training.trackers_by_name.items()
        return {
            "log": self._log_interval,
            "eval": self._eval_interval,
            "clock": self._training.clock,
            "hooks": self._hooks,
            **{f"agent {name}": tracker for name, tracker in trackers},
        }
