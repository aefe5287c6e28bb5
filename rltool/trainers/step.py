"""The same loop, turned by the user."""

from typing import Any

from rltool.errors import UsageError
from rltool.policy.players import Players, PolicyRows, assign_rows
from rltool.rollouts.collect import end_episodes_in, transition_of
from rltool.rollouts.loop import run_steps
from rltool.seeding import derive_seed
from rltool.trainers.evaluation.run_evaluator import render
from rltool.trainers.sequential import SequentialTrainer


class StepTrainer(SequentialTrainer):
    """Each call of `train` or `eval` takes one step of every env.

    Both return `(next_observation, reward, terminated, truncated, info)` as batches, or for a
    multi-agent env as dicts of batches. `summary` is None until the run is over.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.summary: dict[str, Any] | None = None
        self._is_training = False
        self._players: Players | None = None
        self._after_step = self._keep
        if self._checkpointer.resumes:
            self._start_training()
            self._conclude_if_over()

    def train(self) -> Any:
        """Then learns, logs, evaluates and saves if that is due."""
        if self.summary is not None and self._stop_reason:
            raise UsageError(
                f"The run has stopped: {self._stop_reason}. Loop while trainer.summary is None."
            )
        if self.timesteps >= self.settings.timesteps:
            raise UsageError(
                f"All {self.settings.timesteps:,} timesteps are done. Loop while trainer.summary "
                'is None, or raise cfg["timesteps"].'
            )
        if not self._is_training:
            self._start_training()
        self._iterate(1)
        self._conclude_if_over()
        return transition_of(self.env, self._step)

    def eval(self) -> Any:
        """Acts deterministically and learns nothing. A change of mode starts fresh episodes."""
        if self._players is None:
            end_episodes_in(self._source)
            self.env.reset(derive_seed(self.agents[0].seed, "evaluation"))
            self._is_training, self._players = False, Players(self._roles(), self.env)
        run_steps(self.env, self._players.act, lambda seen, acted, step: self._keep(step), 1)
        return transition_of(self.env, self._step)

    def _start_training(self) -> None:
        self._begin()
        self._is_training, self._players = True, None

    def _conclude_if_over(self) -> None:
        if self._is_over:
            self.summary, self._is_training = self._conclude_finished(), False

    def _roles(self) -> list[PolicyRows]:
        if len(self.agents) == 1:
            return assign_rows(self.agents[0].policy, self.agents[0].backend, self.env)
        return [
            PolicyRows(each.agent.policy, each.agent.backend, 0, each.rows)
            for each in self._trackers
        ]

    def _keep(self, step: Any) -> None:
        self._step = step
        if not self.settings.headless:
            render(self.env)
