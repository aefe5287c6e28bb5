"""Bi-DexHands: batched tensors with an agent axis, from Isaac Gym.

A task shows an episode's last observation along with `done`, and resets that env at the start of
its next step. That step answers to an action chosen before the reset, so it is not valid.
"""

from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from gymnasium import spaces

from rltool.arrays import Array, copy_as, like, true_rows
from rltool.envs.adapters.isaac_loaders import as_script_in
from rltool.envs.snapshots import NoSnapshot
from rltool.envs.teams import RawTeamStep, TeamEnv, TeamObservation
from rltool.errors import UsageError


def wrap(env: Any) -> TeamEnv:
    return _BiDexHands(env)


def load_bidexhands_env(task_name: str, num_envs: int | None = None, headless: bool = True) -> Any:
    """The multi-agent form of a task, such as ShadowHandOver. Call it before importing torch."""
    try:
        import_module("isaacgym")
        folder = Path(import_module("bidexhands").__path__[0])
    except ImportError as error:
        raise UsageError(
            f"Bi-DexHands cannot be loaded: {error}.\nGet it from "
            "https://github.com/PKU-MARL/DexterousHands, and Isaac Gym from "
            "https://developer.nvidia.com/isaac-gym."
        ) from None
    config, tasks, teams = (
        import_module(f"bidexhands.utils.{name}")
        for name in ("config", "parse_task", "process_marl")
    )
    with as_script_in(folder, task_name, num_envs, headless, ["--algo", "mappo"]):
        arguments = config.get_args()
        arguments.task_type = "MultiAgent"
        task, training, _ = config.load_cfg(arguments)
        physics = config.parse_sim_params(arguments, task, training)
        agents = teams.get_AgentIndex(task)
        return tasks.parse_task(arguments, task, training, physics, agents)[1]


class _BiDexHands(TeamEnv):
    def __init__(self, env: Any) -> None:
        self._env, self._task = env, getattr(env, "task", env)
        self._names = [f"agent_{index}" for index in range(len(env.observation_space))]
        super().__init__(
            dict(zip(self._names, map(_box, env.observation_space), strict=True)),
            dict(zip(self._names, map(_box, env.action_space), strict=True)),
            _box(env.share_observation_space[0]),
            env.num_envs,
            self.attribute("max_episode_length"),
        )
        self.device = getattr(env, "rl_device", None) or self.attribute("device") or "cpu"
        self._columns = [list(map(self._names.index, group.members)) for group in self.groups]

    def _attribute(self, name: str) -> Any:
        return getattr(self._env, name, getattr(self._task, name, None))

    def render(self) -> None:
        """The simulator draws its own window, unless it was loaded headless."""

    def close(self) -> None:
        """The simulator lasts as long as the process."""

    def step_infos(self) -> list[Mapping[Any, Any]]:
        return [{}] * self.num_envs

    def _make_reductions(self, kinds: Mapping[str, Any]) -> NoReturn:
        raise UsageError(
            "Bi-DexHands gives no info for its copies, so env.metrics cannot apply. Leave it out."
        )

    def _stateful(self) -> list[Any]:
        raise NoSnapshot("the env's state is kept in the simulator, out of reach")

    def _reset(self, seeds: list[int] | None) -> TeamObservation:
        if (due := self.attribute("reset_buf")) is not None:
            due[:] = 1  # its own `reset` only takes a step
        observations, states, self.info = self._env.reset()
        self._resetting = like(np.zeros(self.num_envs, bool), observations)
        return self._see(observations, states)

    def _step(self, actions: Sequence[Array]) -> RawTeamStep:
        pairs = zip(self.groups, actions, strict=True)
        decoded = [group.actions.decode_batch(action) for group, action in pairs]
        chosen = [decoded[group][rows] for group, rows in (self.places[n] for n in self._names)]
        observations, states, rewards, dones, self.info, _ = self._env.step(chosen)

        order = [column for columns in self._columns for column in columns]
        reward = copy_as(rewards, np.float32).reshape(self.num_envs, -1).T[order]
        done = like(copy_as(dones, bool).reshape(self.num_envs, -1).any(1), reward)
        valid = like(np.ones((len(order), 1), bool), reward) & ~self._resetting
        self._resetting = done = done & ~self._resetting
        late = done & False
        if (progress := self.attribute("progress_buf")) is not None and self.time_limit:
            late = like(progress >= self.time_limit - 1, done)
        observed = self._see(observations, states)
        ended: dict[int, dict[str, float]] = {row: {} for row in true_rows(done)}
        over, cut_off = valid & done & ~late, valid & done & late
        return RawTeamStep(observed, observed, reward * valid, over, cut_off, valid, ended)

    def _see(self, observations: Array, states: Array) -> TeamObservation:
        observation = tuple(
            (copy_as(observations[:, columns].swapaxes(0, 1), np.float32).flatten(0, 1),)
            for columns in self._columns
        )
        state = (like(copy_as(states[:, 0], np.float32), observations),) if self.gives_state else ()
        return TeamObservation(observation, state)


def _box(space: Any) -> spaces.Box:
    """Its spaces are old Gym's."""
    return spaces.Box(np.float32(space.low), np.float32(space.high))
