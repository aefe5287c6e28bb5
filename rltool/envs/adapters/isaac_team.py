"""Isaac Lab's DirectMARLEnv: dicts by agent of batched tensors, from an env that resets itself.

It resets a copy once all its agents have terminated, or all have timed out. Until then each agent
acts and is paid, whatever its own flags say, so only the copy's end counts as an agent's.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import torch

from rltool.arrays import Array, Observation, true_rows
from rltool.envs.adapters.isaac_lab import ask_for_final_observations, frame_of
from rltool.envs.infos import numbers_in, off_the_device
from rltool.envs.snapshots import NoSnapshot
from rltool.envs.teams import RawTeamStep, TeamEnv, TeamObservation
from rltool.errors import UsageError


class IsaacLabTeam(TeamEnv):
    def __init__(self, env: Any) -> None:
        self._env = env
        self._inner = inner = getattr(env, "unwrapped", env)
        ask_for_final_observations(inner)
        # A negative size asks for the observations joined. MAPPO does that itself, and then has
        # the last state of an episode too.
        is_joined = isinstance(inner.cfg.state_space, int) and inner.cfg.state_space < 0
        super().__init__(
            {name: inner.observation_spaces[name] for name in inner.possible_agents},
            {name: inner.action_spaces[name] for name in inner.possible_agents},
            None if is_joined else inner.state_space,
            inner.num_envs,
            inner.max_episode_length,
        )
        self.device = str(inner.device)

    def _attribute(self, name: str) -> Any:
        return getattr(self._inner, name, None)

    def render(self) -> Any:
        return frame_of(self._env)

    def close(self) -> None:
        self._env.close()

    def step_infos(self) -> list[Mapping[Any, Any]]:
        return [_to_log(self.info)] * self.num_envs

    def _make_reductions(self, kinds: Mapping[str, Any]) -> NoReturn:
        raise UsageError("A DirectMARLEnv logs whole batches, so env.metrics cannot apply to it.")

    def _stateful(self) -> NoReturn:
        raise NoSnapshot("the env's state is kept in the simulator, out of reach")

    def _reset(self, seeds: list[int] | None) -> TeamObservation:
        observations, self.info = self._env.reset(seed=seeds[0] if seeds else None)
        return TeamObservation(self._grouped(observations), self._read_state())

    def _step(self, actions: Sequence[Array]) -> RawTeamStep:
        observations, *signals, self.info = self._env.step(self._by_agent(actions))
        reward, terminated, timed_out = (
            torch.stack([each[name].reshape(-1) for name in self.places]) for each in signals
        )
        done = terminated.all(0).bool() | timed_out.all(0).bool()
        observed = reached = TeamObservation(self._grouped(observations), self._read_state())
        ended: dict[int, dict[str, float]] = {}
        log, (has_ended,) = off_the_device(_to_log(self.info), 1, (), [done])
        if rows := true_rows(has_ended):
            reached, numbers = self._before_reset(observed, done), numbers_in(log)
            ended = {row: dict(numbers) for row in rows}
        over = done & terminated.bool()
        valid = torch.ones_like(over)
        return RawTeamStep(observed, reached, reward.float(), over, done & ~over, valid, ended)

    def _by_agent(self, actions: Sequence[Array]) -> dict[Any, Any]:
        chosen = {}
        for name, (index, rows) in self.places.items():
            action = torch.as_tensor(actions[index][rows], device=self.device)
            chosen[name] = _in_columns(self.groups[index].actions.decode_batch(action))
        return chosen

    def _grouped(self, observations: Mapping[Any, Any]) -> tuple[Observation, ...]:
        if absent := [name for name in self.places if name not in observations]:
            raise UsageError(
                f"The env gave no observation for {absent[0]} {self._when()}. Every agent of a "
                "DirectMARLEnv needs one at each step."
            )
        grouped = []
        for group, reader in zip(self.groups, self._readers, strict=True):
            members = [reader.batch(observations[name], self.num_envs) for name in group.members]
            grouped.append(tuple(map(torch.cat, zip(*members, strict=True))))
        return tuple(grouped)

    def _read_state(self) -> Observation:
        reader = self._state_reader
        return reader.batch(self._inner.state(), self.num_envs) if reader else ()

    def _before_reset(self, observed: TeamObservation, done: Array) -> TeamObservation:
        """Where an episode's last observation or state is not shown, the one before stands in."""
        last = self.observation
        if all("final_obs" in self.info.get(name, ()) for name in self.places):
            last = self._grouped({name: self.info[name]["final_obs"] for name in self.places})
        pairs = zip(last, observed.observation, strict=True)
        return TeamObservation(
            tuple(_where(done, *pair) for pair in pairs), _where(done, self._state, observed.state)
        )


def _where(done: Array, last: Observation, others: Observation) -> Observation:
    """Their rows are one agent's in every copy, and then the next one's."""
    return tuple(
        old.where(done.repeat(len(old) // len(done)).reshape(-1, *[1] * (old.ndim - 1)), new)
        for old, new in zip(last, others, strict=True)
    )


def _in_columns(action: Any) -> Any:
    """Isaac Lab gives even one choice a column."""
    return action[:, None] if torch.is_tensor(action) and action.ndim == 1 else action


def _to_log(extras: Mapping[Any, Any]) -> dict[Any, Any]:
    return {
        key: _to_log(value) if isinstance(value, Mapping) else value
        for key, value in extras.items()
        if key != "final_obs"
    }
