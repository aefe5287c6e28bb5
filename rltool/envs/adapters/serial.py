"""A batch of plain Gymnasium envs, all in this process."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from rltool.arrays import Array, Observation
from rltool.envs.adapters.copies import Copies, End, Infos
from rltool.envs.adapters.critic_state import has_critic_part
from rltool.envs.infos import by_key
from rltool.envs.single_agent import SingleAgentEnv
from rltool.envs.steps import NOTHING, RawStep, Step


class SerialEnvs(SingleAgentEnv):
    """The copies write each step into `reached` and `rewards`, which the next one overwrites.

    `num_envs` is for a subclass that has more copies elsewhere.
    """

    can_cut_off_episodes = True
    rows_to_cut_off: Sequence[int] = ()

    def __init__(self, envs: Sequence[gymnasium.Env[Any, Any]], num_envs: int = 0) -> None:
        self._local = local = Copies(envs, 0, self._when)
        self.envs, num_envs = local.envs, num_envs or len(envs)
        spaces = self.envs[0].observation_space, self.envs[0].action_space
        super().__init__(*spaces, num_envs, local.attribute("_max_episode_steps"))
        self.critic_only = has_critic_part(spaces[0]) and bool(local.attribute("critic_only"))
        leaves = self.observations.leaves
        self._formats = [((num_envs, *leaf.shape), leaf.stored_dtype) for leaf in leaves]
        self.reached, self.rewards = self._blank(), np.empty(num_envs)

    @property
    def info(self) -> Any:
        return self._local.info

    def step_infos(self) -> list[Mapping[Any, Any]]:
        return self._local.step_infos()

    def _start_episodes(self, seed: int | None, seeds: list[int] | None) -> None:
        self.rows_to_cut_off = ()
        super()._start_episodes(seed, seeds)

    def _reset(self, seeds: list[int] | None) -> tuple[Observation, Mapping[str, Any]]:
        observation = self._blank()
        infos = self._local.reset(seeds, self.actions, self._wanted_keys(), observation)
        return observation, self._by_key(infos)

    def _step(self, action: Array) -> RawStep:
        return self._raw_step(*self._step_copies(action))

    def _step_copies(self, action: np.ndarray) -> tuple[Infos, dict[int, End]]:
        """Into `reached` and `rewards`."""
        return self._local.step(action, self.reached, self.rewards)

    def cut_off_episodes(self, rows: Sequence[int]) -> None:
        """The next step truncates those copies' episodes, which it then does not report."""
        self.rows_to_cut_off = (*self.rows_to_cut_off, *rows)  # Each of several agents may ask.
        self._cut_off_in_copies(rows)

    def _cut_off_in_copies(self, rows: Sequence[int]) -> None:
        self._local.cut_off_episodes(rows)

    def _settle(self, raw: RawStep) -> Step:
        step = super()._settle(raw)
        if rows := self.rows_to_cut_off:
            self.rows_to_cut_off = ()
            return step._replace(episodes=[x for x in step.episodes if x.row not in rows])
        return step

    # Stepping in place, for a loop that checks, scores and stores the quiet steps itself

    @property
    def can_step_in_place(self) -> bool:
        return not (
            self.masked or self._signals.entries or self.clips_rewards or self.step_timeout_s
        )

    def step_in_place(self, action: np.ndarray) -> Step | None:
        """As `step`, but where no episode ends it only fills `reached` and `rewards`."""
        self._steps += 1
        try:
            infos, ends = self._step_copies(action)
        except (Exception, SystemExit) as error:
            self._blame(error)
            raise
        return self._settle(self._raw_step(infos, ends)) if ends or self._has_signals else None

    def check_step_in_place(self) -> None:
        self._check_step(self._raw_step({}, {}))

    def note_quiet_steps(self, observation: Observation) -> None:
        self.observation = tuple(map(np.ndarray.copy, observation))
        self.first = self.done = self._none

    def _raw_step(self, infos: Infos, ends: dict[int, End]) -> RawStep:
        reached, rewards = tuple(map(np.ndarray.copy, self.reached)), self.rewards.copy()
        stepped = self._signals.read(self._by_key(infos)) if self._signals.entries else NOTHING
        if not ends:
            return RawStep(reached, reached, rewards, self._none, self._none, NOTHING, (), stepped)
        terminated, truncated = self._none.copy(), self._none.copy()
        observation = tuple([part.copy() for part in reached])
        ended = {}
        for row, end in ends.items():
            terminated[row], truncated[row], ended[row], first, infos[row] = end
            for part, value in zip(observation, first, strict=True):
                part[row] = value
        restarted = self._signals.read(self._by_key(infos)) if self._signals.entries else NOTHING
        return RawStep(
            observation, reached, rewards, terminated, truncated, ended, (), stepped, restarted
        )

    def _by_key(self, infos: Infos) -> Mapping[str, Any]:
        return by_key([infos.get(row) for row in range(self.num_envs)])

    def _blank(self) -> Observation:
        return tuple([np.empty(shape, dtype) for shape, dtype in self._formats])

    def _copies(self) -> Sequence[Any]:
        return self.envs

    def _users_envs(self) -> Sequence[Any]:
        return self.envs

    def _stateful(self) -> Any:
        return self.envs

    def _use_mask_method(self) -> None:
        self._local.use_mask_method()

    def attribute(self, name: str) -> Any:
        return self._local.attribute(name)

    def render(self) -> Any:
        return self._local.render()

    def close(self) -> None:
        self._local.close()
