"""A batch of plain Gymnasium envs, all in this process."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from rltool.arrays import Array, Observation
from rltool.envs.adapters.copies import Copies, End, Infos
from rltool.envs.adapters.critic_state import has_critic_part
from rltool.envs.infos import by_key
from rltool.envs.results import BOOLS, LARGEST_REWARD, PLAIN_NUMBERS
from rltool.envs.single_agent import SingleAgentEnv
from rltool.envs.steps import NOTHING, RawStep, Step

_new = tuple.__new__  # a NamedTuple's own constructor is a Python function


class SerialEnvs(SingleAgentEnv):
    """`num_envs` is for a subclass that has more copies elsewhere."""

    def __init__(self, envs: Sequence[gymnasium.Env[Any, Any]], num_envs: int = 0) -> None:
        self._local = local = Copies(envs, 0, self._when)
        self.envs, num_envs = local.envs, num_envs or len(envs)
        spaces = self.envs[0].observation_space, self.envs[0].action_space
        super().__init__(*spaces, num_envs, local.attribute("_max_episode_steps"))
        self.critic_only = has_critic_part(spaces[0]) and bool(local.attribute("critic_only"))
        leaves = self.observations.leaves
        self._formats = [((num_envs, *leaf.shape), leaf.stored_dtype) for leaf in leaves]
        self._is_one_array = num_envs == 1 and not leaves[0].path

    @property
    def info(self) -> Any:
        return self._local.info

    def step_infos(self) -> list[Mapping[Any, Any]]:
        return self._local.step_infos()

    def _reset(self, seeds: list[int] | None) -> tuple[Observation, Mapping[str, Any]]:
        observation = self._blank()
        infos = self._local.reset(seeds, self.actions, self._wanted_keys(), observation)
        return observation, self._by_key(infos)

    def step(self, action: Array) -> Step:
        """Takes a short cut through the usual step of one env, the hot path of replay agents."""
        is_special = self._has_signals or self.clips_rewards or self.step_timeout_s
        if is_special or not (self._is_one_array and self._is_action(action)):
            return super().step(action)
        self._steps += 1
        try:
            result = self.envs[0].step(self.actions.decode_one(action))
        except (Exception, SystemExit) as error:
            self._blame(error)
            raise
        if type(result) is tuple and len(result) == 5:
            raw, reward, terminated, truncated, info = result
            if (
                type(terminated) in BOOLS
                and type(truncated) in BOOLS
                and not (terminated or truncated)
                and type(info) is dict
                and type(reward) in PLAIN_NUMBERS
                and abs(reward := float(reward)) <= LARGEST_REWARD
                and (plain := self._reader.plain)
                and plain.is_sound(raw)
            ):
                local = self._local
                local.info = local.stepped[0] = info
                self.observation = reached = (np.array(raw, self._formats[0][1])[None],)
                rewards = np.empty(1)
                rewards[0] = reward
                self.scores[0] = self.scores.item() + reward
                self.first = self.done = none = self._none
                return _new(Step, (reached, rewards, none, none, self._all, 1, [], NOTHING))
        return self._settle(self._guarded(self._raw_step_of, [result]))

    def _step(self, action: Array) -> RawStep:
        reached, rewards = self._blank(), np.empty(self.num_envs)
        return self._raw_step(reached, rewards, *self._local.step(action, reached, rewards))

    def _raw_step_of(self, results: list[Any]) -> RawStep:
        reached, rewards = self._blank(), np.empty(self.num_envs)
        return self._raw_step(reached, rewards, *self._local.take(results, reached, rewards))

    def _raw_step(
        self, reached: Observation, rewards: np.ndarray, infos: Infos, ends: dict[int, End]
    ) -> RawStep:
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
