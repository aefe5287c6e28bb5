"""Evaluates a trainer's agents, all on the same episodes, so that they can be compared.

Selection episodes follow from the run's seed. They draw the curve, choose the best checkpoint and
meet stop rules. Final episodes choose nothing, and are the same for every run.
"""

import base64
import copy
import io
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from rltool.arrays import to_numpy
from rltool.envs import BatchedEnv
from rltool.errors import UsageError
from rltool.policy.players import Players, assign_rows
from rltool.seeding import derive_seed
from rltool.storage.checkpoints import Checkpoint, checkpoint_path
from rltool.storage.states import arrays_in
from rltool.trainers.evaluation.evaluator import FINAL_SEED, Evaluation, Evaluator
from rltool.trainers.evaluation.video import Clip, Gif
from rltool.trainers.settings import TrainerSettings

if TYPE_CHECKING:
    from rltool.trainers.agent_tracker import AgentTracker

Weights = list[dict[str, Any]]  # the state of each of an agent's policies


class RunEvaluator:
    """`renew_env`, if it is set, gives the env for each final score in place of `env`."""

    def __init__(self, agents: Sequence[Any], env: Any, settings: TrainerSettings) -> None:
        self._agents, self._settings = agents, settings
        self._selection_seed = derive_seed(agents[0].seed, "selection")
        self.renew_env: Callable[[], BatchedEnv] | None = None
        self._use(env)

    def _use(self, env: BatchedEnv) -> None:
        self._env = env
        self._evaluators = [
            Evaluator(Players(assign_rows(each.policy, each.backend, env), env), env)
            for each in self._agents
        ]

    def during_training(
        self, before_step: Callable[[], None]
    ) -> list[tuple[Evaluation, Clip | None]]:
        """Each agent's result, with a film of its first episode if `eval_video` asks for one."""
        results: list[tuple[Evaluation, Clip | None]] = []
        for evaluator in self._evaluators:
            clip = Gif.for_tensorboard(self._env) if self._settings.eval_video else None
            watching = {"show": clip and clip.shoot, "before_step": before_step}
            results.append((self._play(evaluator, self._selection_seed, **watching), clip))
        return results

    def on_request(self) -> list[Evaluation]:
        """Each agent's result. Every episode is rendered, unless the trainer is `headless`."""
        show = None if self._settings.headless else lambda: render(self._env)
        watching = {"show": show, "shown_episodes": self._settings.eval_episodes}
        return [self._play(each, FINAL_SEED, **watching) for each in self._evaluators]

    def score(self, trackers: Sequence["AgentTracker"], before_step: Callable[[], None]) -> None:
        """Plays the final episodes with each agent's last and best weights, for its summary."""
        for index, tracker in enumerate(trackers):
            last = self._play_final(index, before_step)
            best: Evaluation | None = last
            if (weights := _best_weights(tracker)) is None:
                best = None
            elif not _are_equal(weights, _weights_of(tracker.agent)):
                with _playing_with(tracker.agent, weights):
                    best = self._play_final(index, before_step)
            tracker.final_scores = last.scores() | {
                "final_seed": FINAL_SEED,
                "best_return": best and best.mean_return,
                "best_metrics": best.metrics if best else {},
                "selection": tracker.evaluation.metrics if tracker.evaluation else {},
            }

    def _play_final(self, index: int, before_step: Callable[[], None]) -> Evaluation:
        if self.renew_env is not None and (env := self.renew_env()) is not self._env:
            self._use(env)
        return self._play(self._evaluators[index], FINAL_SEED, before_step=before_step)

    def _play(self, evaluator: Evaluator, seed: int, **watching: Any) -> Evaluation:
        episodes, cap = self._settings.eval_episodes, self._settings.eval_max_episode_steps
        return evaluator.evaluate(episodes, seed, True, cap, **watching)


def render(env: Any) -> None:
    if env.attribute("render_mode") != "human":  # In that mode an env draws each step by itself.
        env.render()


def _weights_of(agent: Any) -> Weights:
    return [policy.state_dict() for policy in agent.policies]


def weights_as_text(agent: Any) -> str:
    """For a trainer's state, which is plain data."""
    torch.save(_weights_of(agent), file := io.BytesIO())
    return base64.b64encode(file.getvalue()).decode()


def _best_weights(tracker: "AgentTracker") -> Weights | None:
    """From the file where there is one, since that is what the user will load."""
    if tracker.run is None:
        if tracker.best_weights is None:
            return None
        file = io.BytesIO(base64.b64decode(tracker.best_weights))
        return list(torch.load(file, "cpu", weights_only=True))
    try:
        saved = Checkpoint.read(checkpoint_path(tracker.run.path, "best"))
    except UsageError as error:
        logging.getLogger("rltool").warning("The best checkpoint gets no score. %s", error)
        return None
    state = tracker.agent.upgraded_state(saved.state)
    return [part["policy"] for part in state.get("team", [state])]


def _are_equal(first: Weights, second: Weights) -> bool:
    ours, theirs = dict(arrays_in(first)), dict(arrays_in(second))
    return all(np.array_equal(to_numpy(each), to_numpy(theirs[key])) for key, each in ours.items())


@contextmanager
def _playing_with(agent: Any, weights: Weights) -> Iterator[None]:
    def load(states: Weights) -> None:
        for policy, state in zip(agent.policies, states, strict=True):
            policy.load_state_dict(state)

    own = copy.deepcopy(_weights_of(agent))
    try:
        load(weights)
        yield
    finally:
        load(own)
