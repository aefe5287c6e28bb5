"""PettingZoo envs, stepped one after another in this process."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rltool.arrays import Array, Observation, to_numpy
from rltool.envs.infos import numbers_in
from rltool.envs.signals import MASK_KEY
from rltool.envs.teams import Sight, TeamEnv, TeamOutcome
from rltool.errors import UsageError
from rltool.spaces import Layout


def wrap(envs: Sequence[Any]) -> TeamEnv:
    """Copies of a parallel env, or of a turn-based one, which PettingZoo converts."""
    return _PettingZooEnvs([_as_parallel(env) for env in envs])


def _as_parallel(env: Any) -> Any:
    if not hasattr(env, "agent_iter"):
        return env
    from pettingzoo.utils import conversions

    if env.metadata.get("is_parallelizable"):
        return conversions.aec_to_parallel(env)
    return conversions.turn_based_aec_to_parallel(env)


class _PettingZooEnvs(TeamEnv):
    _SAVED = (*TeamEnv._SAVED, "_playing")

    def __init__(self, envs: list[Any]) -> None:
        env = envs[0]
        if not (names := getattr(env, "possible_agents", None)):
            raise UsageError(
                f"{type(env).__name__} lists no possible_agents. Set them in its __init__, since "
                "the networks are built before the first episode."
            )
        self._envs = envs
        self._playing: dict[int, list[Any]] = {}  # by env, who acts next
        self._takes_turns = type(env).__name__ == "turn_based_aec_to_parallel_wrapper"
        limit = self._attribute("max_cycles")
        super().__init__(
            {name: env.observation_space(name) for name in names},
            {name: env.action_space(name) for name in names},
            _state_space(env),
            len(envs),
            limit if isinstance(limit, int) and not self._takes_turns else None,
        )

    def _attribute(self, name: str) -> Any:
        env = self._envs[0]
        return getattr(env, name, getattr(getattr(env, "unwrapped", env), name, None))

    def render(self) -> Any:
        return self._envs[0].render()

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _copies(self) -> list[Any]:
        """A converted env comes with the turn-based one, so that it is restored in place too."""
        parts = (part for env in self._envs for part in (env, vars(env).get("aec_env")))
        return [part for part in parts if part is not None]

    def _reset(self, seeds: list[int] | None) -> Sight:
        space = self.state_space if self.gives_state else None
        self._states = None if space is None else Layout.of(space, "state")
        starts = [self._restart(i, seeds[i] if seeds else None) for i in range(self.num_envs)]
        observations, infos = starts[0]
        self.masked = [
            self.detects_masks
            and not group.actions.continuous
            and (
                any(leaf.path[:1] == (MASK_KEY,) for leaf in group.observations.leaves)
                or any(_mask(None, infos.get(name)) is not None for name in group.members)
            )
            for group in self.groups
        ]
        sight = self._blank()
        for index, (observations, infos) in enumerate(starts):
            self._write(sight, index, observations, infos, self._envs[index].agents)
        return sight

    def _step(self, actions: Sequence[Array]) -> TeamOutcome:
        pairs = zip(self.groups, actions, strict=True)
        decoded = [group.actions.decode_rows(action) for group, action in pairs]
        reached, shape = self._blank(), (len(self.places), self.num_envs)
        reward, (terminated, truncated, valid) = np.zeros(shape), np.zeros((3, *shape), bool)
        ended = {}
        for index, env in enumerate(self._envs):
            chosen = {name: decoded[g][row] for name, g, row in self._rows(env.agents, index)}
            result = self._call(index, env.step, chosen)
            if len(result) != 5:
                raise UsageError(
                    f"The env's step returned {len(result)} values. PettingZoo's form is "
                    "(observations, rewards, terminations, truncations, infos)."
                )
            observations, rewards, terminations, truncations, self.info = result
            for agent, name in enumerate(self.places):
                if name in self._playing[index]:
                    valid[agent, index] = True
                    reward[agent, index] = self._reward(rewards, name, index)
                    truncated[agent, index] = cut_off = truncations.get(name, False)
                    vanished = name not in env.agents and not cut_off
                    terminated[agent, index] = terminations.get(name, False) or vanished
            # Some envs go on listing agents that are done.
            playing = [
                name for name in env.agents if not (terminations.get(name) or truncations.get(name))
            ]
            self._write(reached, index, observations, self.info, playing)
            if not playing:
                ended[index] = numbers_in(self.info)
        sight = self._restarted(reached, list(ended)) if ended else reached
        return TeamOutcome(sight, reached, reward, terminated, truncated, valid, ended)

    def _restarted(self, reached: Sight, ended: list[int]) -> Sight:
        going_on = np.ones(self.num_envs, bool)
        going_on[ended] = False
        sight = self._blank()
        for parts, sources in zip(_arrays(sight), _arrays(reached), strict=True):
            rows = np.resize(going_on, len(parts))
            parts[rows] = sources[rows]
        for index in ended:
            self._write(sight, index, *self._restart(index, None), self._envs[index].agents)
        return sight

    def _restart(self, index: int, seed: int | None) -> tuple[Any, Any]:
        result = self._call(index, self._envs[index].reset, seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise UsageError("The env's reset must return two values: (observations, infos).")
        if not self._envs[index].agents:
            raise UsageError("The env lists no agents after its reset, so nobody can act.")
        self.info = result[1]
        return result

    def _call(self, index: int, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        except Exception as error:
            error.add_note(f"Raised by env {index} at step {self._steps}.")
            raise

    def _rows(self, names: Sequence[Any], index: int) -> list[tuple[Any, int, int]]:
        """Each of those agents of one env, with its group and its row there."""
        if strangers := [name for name in names if name not in self.places]:
            raise UsageError(f"{strangers[0]!r} has joined, and is not among possible_agents.")
        return [(name, self.places[name][0], self.places[name][1].start + index) for name in names]

    def _blank(self) -> Sight:
        observation = []
        for group, masked in zip(self.groups, self.masked, strict=True):
            rows = len(group.members) * self.num_envs
            masks = [np.ones((rows, sum(group.actions.counts)), bool)] if masked else []
            observation.append((*_zeros(group.observations, rows), *masks))
        return Sight(tuple(observation), _zeros(self._states, self.num_envs))

    def _write(
        self, sight: Sight, index: int, observations: Any, infos: Any, playing: Sequence[Any]
    ) -> None:
        """Copies at once, since the env may write into the same arrays again."""
        env, self._playing[index] = self._envs[index], list(playing)
        done = [name for name in observations if name in self.places and name not in playing]
        for name, group, row in self._rows([*playing, *done], index):
            arrays, spec = sight.observation[group], self.groups[group]
            try:
                if name not in observations:
                    raise UsageError("It is missing, though the agent is playing.")
                _put(arrays, row, spec.observations, observations[name])
                if not self.masked[group] or name not in playing:
                    continue
                if self._takes_turns and name != env.aec_env.agent_selection:
                    continue  # its action is not used, and its mask often allows none
                if (mask := _mask(observations[name], infos.get(name))) is None:
                    raise UsageError("It has no action mask, though the first ones had.")
                arrays[-1][row] = spec.actions.parse_mask(mask, 1)[0]
            except UsageError as error:
                raise UsageError(f"The observation {self._where(name, index)}: {error}") from None
        if self._states is not None:
            try:
                _put(sight.state, index, self._states, env.state())
            except UsageError as error:
                raise UsageError(f"The state() {self._where('the team', index)}: {error}") from None

    def _reward(self, rewards: Mapping[Any, Any], name: Any, index: int) -> float:
        try:
            return float(to_numpy(rewards.get(name, 0.0)).item())
        except (TypeError, ValueError):
            raise UsageError(
                f"The reward {self._where(name, index)} must be one number, not {rewards[name]!r}."
            ) from None


def _state_space(env: Any) -> Any:
    """None where the env has no `state()`, which only a call can tell."""
    env.reset()
    try:
        state = env.state()
    except (AttributeError, NotImplementedError):
        return None
    if state is None:
        return None
    declared = getattr(env, "state_space", None)
    return spaces.Box(-np.inf, np.inf, np.shape(state)) if declared is None else declared


def _mask(observation: Any, info: Any) -> Any:
    holders = (each for each in (observation, info) if isinstance(each, Mapping))
    return next((each[MASK_KEY] for each in holders if MASK_KEY in each), None)


def _zeros(layout: Layout | None, rows: int) -> Observation:
    leaves = layout.leaves if layout else ()
    return tuple(np.zeros((rows, *leaf.shape), leaf.stored_dtype) for leaf in leaves)


def _put(arrays: Observation, row: int, layout: Layout, raw: Any) -> None:
    parts = layout.split(raw)[0]
    if len(parts[0]) != 1:
        raise UsageError(f"It has shape {parts[0].shape}, and its space is {layout}.")
    for array, part in zip(arrays, parts, strict=False):
        array[row] = part[0]


def _arrays(sight: Sight) -> list[Array]:
    return [part for parts in (*sight.observation, sight.state) for part in parts]
