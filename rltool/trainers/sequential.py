"""The training loop: collect, learn, and then log, evaluate and save when due."""

import logging
import math
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any, ClassVar

from rltool.agents.learner import Learner
from rltool.envs import Episode, wrap_env
from rltool.errors import UsageError
from rltool.rollouts.collect import collector_for, end_episodes_in, is_collecting_from, wrapped
from rltool.rollouts.scopes import check_fit, rows_of
from rltool.runs import RunDirectory
from rltool.trainers.evaluation.evaluator import Evaluation, Evaluator
from rltool.trainers.keeper import Keeper
from rltool.trainers.meters import Clock, Interval
from rltool.trainers.progress import Progress, Watcher
from rltool.trainers.settings import TrainerSettings
from rltool.trainers.stopping import Signals, met_rule
from rltool.trainers.summary import conclude, mean_of
from rltool.trainers.trainee import Trainee, by_name
from rltool.trainers.video import Gif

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
        elif evaluation_env is env:
            settings.refuse_evaluations("this run has one env only, which is evaluated at the end")
        self._has_one_env = evaluation_env is env
        self._run, self._watcher = run, watcher or Watcher()
        self._named_trainees = {
            name: Trainee(agent, rows, run.for_agent(name) if run and len(named) > 1 else run)
            for (name, agent), rows in zip(named.items(), rows_of(self.agents), strict=True)
        }
        self._trainees = list(self._named_trainees.values())
        self._evaluation_env: Any = self.env if self._has_one_env else None
        if evaluation_env is not None and not self._has_one_env:
            self._evaluation_env = wrap_env(evaluation_env)
        self._evaluators = self._evaluators_on(self._evaluation_env)
        self._after_step: Callable[[Any], None] | None = None
        if not settings.headless:
            self._after_step = lambda step: self._render(self.env)
        self._logging = Interval.of(settings.log_interval, settings.timesteps / 100, self.timesteps)
        evaluating = 0 if self._has_one_env else settings.eval_interval
        self._evaluating = Interval.of(evaluating, settings.timesteps / 10, self.timesteps)
        self._next_report = 0.0
        self._quiet_until = 0.0  # the timesteps before which no interval is due
        self._clock, self._ended_at = Clock(), self.timesteps
        self._keeper = Keeper(self._named_trainees, run, settings)
        if self._keeper.resumes:
            collector_for(self.agents, self._source, self.env)  # whose episodes are then replaced
            if not self._keeper.restore(self):
                end_episodes_in(self._source)

    @property
    def timesteps(self) -> int:
        """Of all agents together."""
        return sum(map(_timesteps_of, self.agents))

    def train(self) -> Any:
        """Returns the run's summary. A signal or a stop rule ends it early, saved."""
        with Signals() as signals:
            caught = 0
            try:
                self._begin()
                while not (self._is_over or caught):
                    self._iterate(self.settings.timesteps)
                    caught = max(self._ranks.each(signals.caught))
                self._clock.stop()
                if caught and not self._is_over:
                    self.save()
            except KeyboardInterrupt:  # a second one, which is not to wait for a save
                caught = signal.SIGINT
            except Exception as error:
                # The signal may have ended the env's workers, too.
                if not (signals.caught and self._keeper.saved_timesteps == self.timesteps):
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
        self._keeper.save(self.state_dict(), self.env, why_no_env)

    def _iterate(self, most_steps: int) -> None:
        """Steps until an agent is due to learn. Between two calls, the run's state is whole."""
        trainees, total = self._trainees, self.settings.timesteps
        n_steps = min(most_steps, math.ceil((total - self.timesteps) / self._timesteps_in_a_step))
        for trainee in trainees:
            n_steps = min(n_steps, trainee.steps_to_learn)
        try:
            episodes = self._collector.collect(self.agents, n_steps, self._after_step)
        except Exception:
            self._rescue("the env failed in the middle of a step")
            raise
        if episodes:
            self._credit(episodes)
        now = self.timesteps
        at_end = now >= total
        due = [each for each in trainees if each.count_down(n_steps, at_end)]
        if due or at_end:
            self._learn(due)
            if now >= self._quiet_until or time.perf_counter() >= self._next_report:
                self._attend(now, at_end)

    def _attend(self, now: int, at_end: bool) -> None:
        """Evaluates, logs, saves and reports, as far as those are due."""
        reason = None if at_end else self._met_rule()
        evaluated = (self._evaluating.due(now) or at_end or reason) and self._evaluate()
        if evaluated and not at_end:
            reason = self._met_rule()
        if self._logging.due(now) or at_end or reason or evaluated:
            for trainee in self._trainees:
                trainee.log(self._clock.train_s)
        if at_end:
            self._ended_at = now
        self._stop_reason, saves = self._ranks.from_first((reason, self._keeper.is_due(now)))
        self._is_over = at_end or bool(self._stop_reason)
        if self._is_over:
            self._clock.stop()
        if saves or self._is_over:
            self.save()
        if self._is_over or time.perf_counter() >= self._next_report:
            self._report()
        if self._ranks.count == 1:  # whose clocks would not agree on when to attend
            intervals = self._logging, self._evaluating, self._keeper
            self._quiet_until = min(self.settings.timesteps, *(each.next_due for each in intervals))

    def _rescue(self, why_no_env: str | None) -> None:
        """Keeps the progress when an env fails. Ranks could not agree on where they are."""
        for trainee in self._trainees:
            trainee.check_finite()  # which would be why the env failed
        if self._ranks.count == 1 and self.timesteps > self._keeper.saved_timesteps:
            try:
                self._keeper.save(self.state_dict(), self.env, why_no_env)
            except UsageError as error:  # the env's error matters more
                logging.getLogger("rltool").warning("The latest steps were not saved. %s", error)

    def eval(self) -> Any:
        """Plays `eval_episodes` with each agent, deterministically, and learns nothing.

        Returns an `Evaluation` for each, in the form of `agents`. Without an `evaluation_env` it
        plays on all copies of the training env, whose running episodes end.
        """
        evaluators, env = self._evaluators, self._evaluation_env or self.env
        if not evaluators:
            end_episodes_in(self._source)
            evaluators = self._evaluators_on(env)
        show = None if self.settings.headless else lambda: self._render(env)
        results = [self._play(each, show, self.settings.eval_episodes) for each in evaluators]
        if isinstance(self._given, Mapping):
            return dict(zip(self._given, results, strict=True))
        return results[0] if isinstance(self._given, Learner) else results

    def state_dict(self) -> dict[str, Any]:
        """The loop's own. The agents, their memories and the env each have theirs."""
        parts = self._stateful_parts().items()
        return {name: part.state_dict() for name, part in parts} | {"ended_at": self._ended_at}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._stateful_parts().items():
            part.load_state_dict(state[name])
        self._ended_at = state["ended_at"]

    def _stateful_parts(self) -> dict[str, Any]:
        meters = {"log": self._logging, "eval": self._evaluating, "clock": self._clock}
        return meters | {f"agent {name}": each for name, each in self._named_trainees.items()}

    def _begin(self) -> None:
        self._clock.start()
        self._next_report = self._quiet_until = 0.0
        self._collector = collector_for(self.agents, self._source, self.env)
        self._timesteps_in_a_step = sum(self._ranks.each(self.env.num_envs))
        for trainee in self._trainees:
            agent = trainee.agent
            agent.budget = math.ceil(self.settings.timesteps * agent.num_envs / self.env.num_envs)
        at_end = self.timesteps >= self.settings.timesteps
        # A resumed run may have stopped already. A new one takes a step first, to have an end.
        was_under_way = self.timesteps and not at_end
        self._stop_reason = self._ranks.from_first(self._met_rule() if was_under_way else None)
        self._is_over = at_end or bool(self._stop_reason)
        if at_end and self._ended_at < self.timesteps:  # the final evaluation is still owed
            self._attend(self.timesteps, at_end)

    def _met_rule(self) -> str | None:
        return met_rule(self.settings, self._trainees, self._clock)

    def _learn(self, due: list[Trainee]) -> None:
        for trainee in due:
            trainee.learn()

    def _credit(self, episodes: list[Episode]) -> None:
        for trainee in self._trainees:
            start, stop = trainee.rows.start, trainee.rows.stop
            trainee.averages.add_episodes(each for each in episodes if start <= each.row < stop)

    def _evaluators_on(self, env: Any) -> list[Evaluator]:
        return [Evaluator(each.policy, each.backend, env) for each in self.agents] if env else []

    @staticmethod
    def _render(env: Any) -> None:
        if env.attribute("render_mode") != "human":  # in which an env draws each step by itself
            env.render()

    def _evaluate(self) -> bool:
        began = time.perf_counter()
        if self._has_one_env:
            end_episodes_in(self._source)
        for trainee, evaluator in zip(self._trainees, self._evaluators, strict=False):
            trainee.check_finite()
            clip = Gif.for_tensorboard(self._evaluation_env) if self.settings.eval_video else None
            try:
                result = self._play(evaluator, clip and clip.shoot, 1)
            except Exception:
                self._rescue("the env failed in an evaluation" if self._has_one_env else None)
                raise
            trainee.note_evaluation(result, clip)
        self._clock.aside_s += time.perf_counter() - began
        return bool(self._evaluators)

    def _play(self, evaluator: Evaluator, show: Any, shown_episodes: int) -> Evaluation:
        """With one seed for all agents, so that they are compared on the same episodes."""
        episodes, cap = self.settings.eval_episodes, self.settings.eval_max_episode_steps
        return evaluator.evaluate(
            episodes, self.agents[0].seed, True, cap, show=show, shown_episodes=shown_episodes
        )

    def _report(self) -> None:
        trainees = self._trainees
        speed = sum(each.steps_per_s(self._clock.train_s) for each in trainees)
        recent = mean_of(each.averages.recent_return for each in trainees)
        evaluated = mean_of(each.evaluation.mean_return for each in trainees if each.evaluation)
        self._watcher.progressed(Progress(self.timesteps, speed, recent, evaluated))
        self._next_report = time.perf_counter() + _SECONDS_BETWEEN_REPORTS

    def _conclude_finished(self) -> dict[str, Any]:
        if self._stop_reason:
            return self._conclude(status="stopped", reason=self._stop_reason)
        return self._conclude(status="completed")

    def _conclude(self, **outcome: str) -> dict[str, Any]:
        self._clock.stop()
        return conclude(self._named_trainees, self._run, self._clock.train_s, **outcome)
