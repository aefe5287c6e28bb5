"""The same loop, turned by the user."""

from typing import Any

from rltool.envs.adapters.vector import VectorEnvs
from rltool.envs.info_batches import as_batch
from rltool.errors import UsageError
from rltool.policy.players import Players, PolicyRows, assign_rows
from rltool.rollouts.loop import run_steps
from rltool.seeding import derive_seed
from rltool.trainers.evaluation.run_evaluator import render
from rltool.trainers.hooks import Hook
from rltool.trainers.progress import Watcher
from rltool.trainers.sequential import SequentialTrainer
from rltool.trainers.training import Training


class _LatestStep(Hook):
    """Takes the step's results at once, since an evaluation may move the env on."""

    transition: Any = None

    def after_step(self, training: Training, step: Any) -> None:
        env = training.env
        info = env.info if isinstance(env, VectorEnvs) else as_batch(env.step_infos())
        self.transition = *env.transition_of(step)[:-1], info


class StepTrainer(SequentialTrainer):
    """Each call of `train` or `eval` takes one step of every env.

    Both return `(next_observation, reward, terminated, truncated, info)` as batches, or for a
    multi-agent env as dicts of batches. `info` is in a vector env's form. `summary` is None until
    the run is over.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._latest = _LatestStep()
        super().__init__(*arguments, **options)
        if self._is_offline:
            raise UsageError("An offline agent takes no steps. Call its learn in a loop instead.")
        self.summary: dict[str, Any] | None = None
        self._is_training = False
        self._players: Players | None = None
        if self._checkpointer.resumes:
            self._start_training()
            self._end_if_over()

    def _make_hooks(self, watcher: Watcher | None) -> list[Hook]:
        return [self._latest, *super()._make_hooks(watcher)]

    def train(self) -> Any:
        """Takes a step, and then learns, logs, evaluates and saves if that is due."""
        if self.summary is not None and self._stop is not None:
            raise UsageError(
                f"The run has stopped: {self._stop.reason}. Loop while trainer.summary is None."
            )
        if self.timesteps >= self.settings.timesteps:
            raise UsageError(
                f"All {self.settings.timesteps:,} timesteps are done. Loop while trainer.summary "
                'is None, or raise cfg["timesteps"].'
            )
        if not self._is_training:
            self._start_training()
        self._iterate(1)
        self._end_if_over()
        return self._latest.transition

    def eval(self) -> Any:
        """Acts deterministically and learns nothing. A change of mode starts fresh episodes."""
        if self._players is None:
            self._hand_env_to_evaluation()
            self.env.reset(derive_seed(self.agents[0].seed, "evaluation"))
            self._is_training, self._players = False, Players(self._roles(), self.env)
        run_steps(self.env, self._players.act, self._show, 1)
        return self._latest.transition

    def _start_training(self) -> None:
        self._start()
        self._is_training, self._players = True, None

    def _end_if_over(self) -> None:
        if self._is_over:
            self._score()
            self.summary, self._is_training = self._end_finished(), False

    def _roles(self) -> list[PolicyRows]:
        if len(self.agents) == 1:
            return assign_rows(self.agents[0].policy, self.agents[0].backend, self.env)
        return [
            PolicyRows(each.agent.policy, each.agent.backend, 0, each.rows)
            for each in self._training.trackers
        ]

    def _show(self, observation: Any, acted: Any, step: Any) -> None:
        self._latest.after_step(self._training, step)
        if not self.settings.headless:
            render(self.env)
