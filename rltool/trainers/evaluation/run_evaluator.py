"""Evaluates a trainer's agents, all on the same episodes, so that they can be compared."""

from collections.abc import Callable, Sequence
from typing import Any

from rltool.trainers.evaluation.evaluator import Evaluation, Evaluator
from rltool.trainers.evaluation.video import Clip, Gif
from rltool.trainers.settings import TrainerSettings


class RunEvaluator:
    def __init__(self, agents: Sequence[Any], env: Any, settings: TrainerSettings) -> None:
        self._env, self._settings, self._seed = env, settings, agents[0].seed
        self._evaluators = [Evaluator(each.policy, each.backend, env) for each in agents]

    def during_training(
        self, before_step: Callable[[], None]
    ) -> list[tuple[Evaluation, Clip | None]]:
        """Each agent's result, with a film of its first episode if `eval_video` asks for one."""
        results: list[tuple[Evaluation, Clip | None]] = []
        for evaluator in self._evaluators:
            clip = Gif.for_tensorboard(self._env) if self._settings.eval_video else None
            result = self._play(evaluator, show=clip and clip.shoot, before_step=before_step)
            results.append((result, clip))
        return results

    def on_request(self) -> list[Evaluation]:
        """Each agent's result. Every episode is rendered, unless the trainer is `headless`."""
        show = None if self._settings.headless else lambda: render(self._env)
        shown = self._settings.eval_episodes
        return [self._play(each, show=show, shown_episodes=shown) for each in self._evaluators]

    def _play(self, evaluator: Evaluator, **watching: Any) -> Evaluation:
        episodes, cap = self._settings.eval_episodes, self._settings.eval_max_episode_steps
        return evaluator.evaluate(episodes, self._seed, True, cap, **watching)


def render(env: Any) -> None:
    if env.attribute("render_mode") != "human":  # In that mode an env draws each step by itself.
        env.render()
