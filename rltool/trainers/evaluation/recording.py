"""Plays any policy and keeps its episodes as a dataset: `rltool.record`, and `rltool record`."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rltool.arrays import like, to_numpy
from rltool.datasets.minari_files import Episode, MinariWriter, check_free
from rltool.envs import BatchedEnv
from rltool.envs.given import env_section
from rltool.envs.single_agent import SingleAgentEnv
from rltool.errors import UsageError
from rltool.seeding import derive_generator, derive_seed
from rltool.settings import Count, Fraction, Natural, checked
from rltool.spaces import ActionCodec
from rltool.storage.objects import holding
from rltool.trainers.evaluation.contestants import Chance, contestant_for
from rltool.trainers.evaluation.env import refuse_copies
from rltool.trainers.evaluation.evaluator import Evaluator, Player
from rltool.trainers.evaluation.view import EnvView


class Recording(NamedTuple):
    path: Path
    steps: int
    returns: list[float]  # of each episode


@checked
@holding()
def record(
    policy: Any,
    env: Any = None,
    *,
    output: str | Path,
    episodes: Count = 100,
    seed: Natural = 0,
    noise: Fraction = 0.0,
    deterministic: bool | None = None,
    max_episode_steps: Count | None = None,
    trust: bool = False,
    vec_normalize: str | Path | None = None,
    on_episode: Callable[[int, int], Any] | None = None,
) -> Recording:
    """Plays `episodes`, and writes them as a Minari dataset in the folder `output`.

    `policy` and `env` are as for `evaluate`, but a run plays the env that it was trained on, and
    no seed gives episodes that runs are scored on. `noise` is the deviation that is added to an
    amount whose bounds count as -1 and 1, and the chance that a choice is a random one.
    """
    given, folder = {} if env is None else env_section(env), Path(output).expanduser()
    refuse_copies(given, "env")
    check_free(folder)
    contestant, seed = contestant_for(policy, trust, vec_normalize), derive_seed(seed, "recording")
    deterministic = contestant.is_deterministic(deterministic)
    if noise and isinstance(contestant, Chance):
        raise UsageError("Random play is all noise already. Leave noise= out.")
    with contestant.guarded(), ExitStack() as stack:
        played_on, in_words = contestant.make_env(given, None, seed, None)
        stack.enter_context(played_on)
        if not isinstance(played_on, SingleAgentEnv):
            raise UsageError("A dataset holds the steps of one agent, and this env has several.")
        played_on.clips_rewards = False
        view = EnvView(played_on)
        player = contestant.player(played_on, view)
        player = _Noisy(player, played_on, noise) if noise else player
        layouts = played_on.observations, played_on.actions.layout
        writer = stack.enter_context(closing(MinariWriter(folder, *layouts)))
        Evaluator(player, played_on, _Recorder(played_on, view, writer)).evaluate(
            episodes, seed, deterministic, max_episode_steps, on_episode=on_episode
        )
        writer.finish(f"Recorded by rltool in {in_words}.")
    return Recording(folder, writer.steps, writer.returns)


class _Noisy:
    def __init__(self, player: Player, env: SingleAgentEnv, noise: float) -> None:
        self._player, self._env, self._noise = player, env, noise
        self._players_actions, self._actions = env.actions, ActionCodec(env.actions.layout)
        env.use_actions(0, self._actions)

    def start_round(self, seed: int, deterministic: bool) -> None:
        self._player.start_round(seed, deterministic)
        self._generator = derive_generator(seed, "noise")

    def act(self, observation: Any, first: Any) -> tuple[Any, ...]:
        chosen, actions = self._player.act(observation, first)[0], self._actions
        action = actions.from_env(self._players_actions.decode(to_numpy(chosen)))
        rows, amounts = len(action), 0 if actions.discrete else actions.amounts.size
        if amounts:
            action[:, :amounts] += self._generator.normal(0, self._noise, (rows, amounts))
        legal = to_numpy(observation[-1]) if self._env.masked else None
        by_chance = actions.random(self._generator, rows, legal)[:, amounts:]
        is_random = self._generator.random(by_chance.shape) < self._noise
        action[:, amounts:] = np.where(is_random, by_chance, action[:, amounts:])
        return (like(action, chosen),)


class _Recorder:
    """Follows the steps of an evaluation, as a trace does."""

    def __init__(self, env: BatchedEnv, view: EnvView, writer: MinariWriter) -> None:
        self._env, self._view, self._writer = env, view, writer

    def start_round(self, episodes: range, cap: int) -> None:
        rows = range(min(self._env.num_envs, len(episodes)))
        self._running: dict[int, Any] = {row: defaultdict(list) for row in rows}
        self._steps_left = cap

    def record(self, observation: Any, acted: tuple[Any, ...], step: Any) -> None:
        env, view = self._env, self._view
        actions = env.groups[0].actions.decode(to_numpy(acted[0]))
        ended = {episode.row for episode in step.episodes}
        self._steps_left -= 1
        for row, kept in list(self._running.items()):
            if not step.valid[row]:
                continue
            kept["observation"].append(view.acted_on(observation, 0, row))
            kept["action"].append([part[row] for part in actions])
            kept["reward"].append(float(step.reward[row]))
            kept["mask"] += [to_numpy(observation[-1][row]).copy()] if env.masked else []
            if row in ended or not self._steps_left:
                kept["observation"].append(view.reached(step.next_observation, 0, row))
                kept["mask"] += [to_numpy(step.next_observation[-1][row])] if env.masked else []
                # A lost life is marked as an end too, but the game goes on.
                is_terminated = row in ended and bool(step.terminated[row])
                self._writer.add(_stacked(self._running.pop(row), is_terminated))


def _stacked(kept: dict[str, list[Any]], is_terminated: bool) -> Episode:
    observation, action = (
        [*map(np.stack, zip(*kept[name], strict=True))] for name in ("observation", "action")
    )
    mask = np.stack(kept["mask"]) if kept["mask"] else None
    return Episode(observation, action, np.array(kept["reward"]), is_terminated, mask)
