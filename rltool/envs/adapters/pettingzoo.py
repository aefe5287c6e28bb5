"""PettingZoo envs, stepped one after another in this process."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rltool.arrays import Array, Observation
from rltool.envs.exits import close_despite_exit, exits_refused, explain_exit
from rltool.envs.infos import kept_through_reset, numbers_in
from rltool.envs.results import (
    name_reset,
    read_flag,
    read_info,
    read_reward,
    unpack_reset,
    unpack_step,
)
from rltool.envs.signals import MASK_KEY
from rltool.envs.teams import RawTeamStep, TeamEnv, TeamObservation
from rltool.errors import UsageError
from rltool.metrics import is_rate
from rltool.spaces import Layout
from rltool.spaces.refusals import BadValue, shown
from rltool.spaces.values import Reader

_FIELDS = ("observations", "rewards", "terminations", "truncations")


def wrap(envs: Sequence[Any]) -> TeamEnv:
    """Copies of a parallel env, or of a turn-based one, which PettingZoo converts."""
    return _PettingZooEnvs([_as_parallel(env) for env in envs])


def is_converted_from_turns(env: Any) -> bool:
    """PettingZoo's converter asks every player for a move, and drops all but one."""
    return type(env).__name__ == "turn_based_aec_to_parallel_wrapper"


def attribute_of_game(env: Any, name: str) -> Any:
    return getattr(env, name, getattr(getattr(env, "unwrapped", env), name, None))


def _without_own_wrappers(env: Any) -> Any:
    """Those of `env.ignore_keys` and of a task, which leave the steps as they are."""
    while type(env).__module__.startswith("rltool.envs."):
        env = env.env
    return env


def _as_parallel(env: Any) -> Any:
    if not hasattr(env, "agent_iter"):
        return env
    from pettingzoo.utils import conversions

    if env.metadata.get("is_parallelizable"):
        return conversions.aec_to_parallel(env)
    return conversions.turn_based_aec_to_parallel(env)


class _PettingZooEnvs(TeamEnv):
    _saved = (*TeamEnv._saved, "_playing", "_outcomes")

    def __init__(self, envs: list[Any]) -> None:
        env = envs[0]
        if not (names := getattr(env, "possible_agents", None)):
            raise UsageError(
                f"{type(env).__name__} lists no possible_agents. Set them in its __init__, since "
                "the networks are built before the first episode."
            )
        self._envs = envs
        self._playing: dict[int, list[Any]] = {}  # by env, who acts next
        # By env, the `is_success` of the agents that have left, whom later infos do not mention.
        self._outcomes: dict[int, dict[str, float]] = {}
        self._stepped: list[Mapping[Any, Any]] = [{}] * len(envs)
        self.takes_turns = is_converted_from_turns(_without_own_wrappers(env))
        limit = self._attribute("max_cycles")
        with exits_refused("env 0", lambda: "in its first reset"):
            state_space = _state_space(env)
        super().__init__(
            {name: env.observation_space(name) for name in names},
            {name: env.action_space(name) for name in names},
            state_space,
            len(envs),
            limit if isinstance(limit, int) and not self.takes_turns else None,
        )

    def _attribute(self, name: str) -> Any:
        return attribute_of_game(self._envs[0], name)

    def _users_envs(self) -> Sequence[Any]:
        return self._envs

    def render(self) -> Any:
        with exits_refused("the render of env 0", self._when):
            return self._envs[0].render()

    def close(self) -> None:
        for env in self._envs:
            close_despite_exit(env)

    def _stateful(self) -> list[Any]:
        """A converted env comes with the turn-based one, so that it is restored in place too."""
        pairs = ((env, vars(_without_own_wrappers(env)).get("aec_env")) for env in self._envs)
        return [part for pair in pairs for part in pair if part is not None]

    def _reset(self, seeds: list[int] | None) -> TeamObservation:
        self._outcomes, self._stepped = {}, [{}] * self.num_envs
        starts = [self._restart(i, seeds[i] if seeds else None) for i in range(self.num_envs)]
        observations, infos = starts[0]
        self.masked = [
            self.detects_masks
            and not group.actions.continuous
            and (
                any(leaf.path[:1] == (MASK_KEY,) for leaf in group.observations.leaves)
                or any(
                    _mask(observations.get(name), infos.get(name)) is not None
                    for name in group.members
                )
            )
            for group in self.groups
        ]
        observed = self._blank()
        for index, (observations, infos) in enumerate(starts):
            self._write(observed, index, observations, infos, self._envs[index].agents)
        return observed

    def _step(self, actions: Sequence[Array]) -> RawTeamStep:
        pairs = zip(self.groups, actions, strict=True)
        decoded = [group.actions.decode_rows(action) for group, action in pairs]
        reached, shape = self._blank(), (len(self.places), self.num_envs)
        reward, (terminated, truncated, valid) = np.zeros(shape), np.zeros((3, *shape), bool)
        ended, acted = {}, list(self._playing.values())
        waits = np.zeros(shape, bool) if self.takes_turns else None
        news = []  # by env, where agents take turns and their numbers are summed up
        for index, env in enumerate(self._envs):
            turn = _Turn(env) if self.takes_turns and self.reductions else None
            if waits is not None:
                waits[:, index] = [name != env.aec_env.agent_selection for name in self.places]
            chosen = {name: decoded[g][row] for name, g, row in self._rows(env.agents, index)}
            result = self._call(index, env.step, chosen)
            try:
                *fields, self.info = unpack_step(result)
                observations, rewards, terminations, truncations = map(_by_agent, fields, _FIELDS)
                infos = self._stepped[index] = read_info(self.info)
            except BadValue as error:
                raise error.at(self._when(), f"env {index}") from None
            if turn is not None:
                news.append(turn.news_in(infos))
            playing = list(env.agents)
            for agent, name in enumerate(self.places):
                try:
                    over = read_flag(terminations.get(name), "terminated")
                    cut_off = read_flag(truncations.get(name), "truncated")
                    if name in self._playing[index]:
                        valid[agent, index] = True
                        reward[agent, index] = read_reward(rewards.get(name, 0.0))
                        truncated[agent, index] = cut_off
                        terminated[agent, index] = over or not (cut_off or name in playing)
                except BadValue as error:
                    raise error.at(self._when(), f"{name} in env {index}") from None
                if (over or cut_off) and name in playing:  # some envs go on listing such agents
                    playing.remove(name)
            self._write(reached, index, observations, infos, playing)
            if not playing:
                ended[index] = self.latest_numbers(index)
                self._outcomes.pop(index, None)
                self._stepped[index] = kept_through_reset(infos)
            elif playing != acted[index]:
                self._keep_outcomes(index, [name for name in acted[index] if name not in playing])
        if self.reductions:
            self.reductions.add_infos(news or self._stepped, acted)
        observed = self._restarted(reached, list(ended)) if ended else reached
        return RawTeamStep(observed, reached, reward, terminated, truncated, valid, ended, waits)

    def step_infos(self) -> list[Mapping[Any, Any]]:
        return list(self._stepped)

    def latest_numbers(self, row: int) -> dict[str, float]:
        return numbers_in(self._stepped[row]) | self._outcomes.get(row, {})

    def _keep_outcomes(self, index: int, leavers: list[Any]) -> None:
        numbers = numbers_in({name: self._stepped[index].get(name) for name in leavers})
        rates = {name: value for name, value in numbers.items() if is_rate(name)}
        self._outcomes[index] = self._outcomes.get(index, {}) | rates

    def _restarted(self, reached: TeamObservation, ended: list[int]) -> TeamObservation:
        going_on = np.ones(self.num_envs, bool)
        going_on[ended] = False
        observed = self._blank()
        for parts, sources in zip(_arrays(observed), _arrays(reached), strict=True):
            rows = np.resize(going_on, len(parts))
            parts[rows] = sources[rows]
        for index in ended:
            self._write(observed, index, *self._restart(index, None), self._envs[index].agents)
        return observed

    def _restart(self, index: int, seed: int | None) -> tuple[Any, Any]:
        result = self._call(index, self._envs[index].reset, seed=seed)
        try:
            observations, self.info = unpack_reset(result)
            start = _by_agent(observations, "observations"), read_info(self.info)
        except BadValue as error:
            raise error.at(name_reset(self._when()), f"env {index}") from None
        if not self._envs[index].agents:
            raise UsageError("The env lists no agents after its reset, so nobody can act.")
        return start

    def _call(self, index: int, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        except SystemExit as request:
            raise explain_exit(request, f"env {index}", self._when()) from None
        except Exception as error:
            error.add_note(f"Raised by env {index} at step {self._steps}.")
            raise

    def _rows(self, names: Sequence[Any], index: int) -> list[tuple[Any, int, int]]:
        """Each of those agents of one env, with its group and its row there."""
        if strangers := [name for name in names if name not in self.places]:
            raise UsageError(f"{strangers[0]!r} has joined, and is not among possible_agents.")
        return [(name, self.places[name][0], self.places[name][1].start + index) for name in names]

    def _blank(self) -> TeamObservation:
        observation = []
        for group, masked in zip(self.groups, self.masked, strict=True):
            rows = len(group.members) * self.num_envs
            masks = [np.ones((rows, sum(group.actions.counts)), bool)] if masked else []
            observation.append((*_zeros(group.observations, rows), *masks))
        return TeamObservation(tuple(observation), _zeros(self._state_layout, self.num_envs))

    def _write(
        self,
        observed: TeamObservation,
        index: int,
        observations: Any,
        infos: Any,
        playing: Sequence[Any],
    ) -> None:
        """Copies at once, since the env may write into the same arrays again."""
        env, self._playing[index] = self._envs[index], list(playing)
        done = [name for name in observations if name in self.places and name not in playing]
        for name, group, row in self._rows([*playing, *done], index):
            arrays, spec = observed.observation[group], self.groups[group]
            try:
                info = read_info(infos.get(name))
            except BadValue as error:
                raise error.at(self._when(), f"{name} in env {index}") from None
            try:
                if name not in observations:
                    raise UsageError("It is missing, though the agent is playing.")
                _put(arrays, row, self._readers[group], observations[name])
                if not self.masked[group] or name not in playing:
                    continue
                if self.takes_turns and name != env.aec_env.agent_selection:
                    continue  # its action is not used, and its mask often allows none
                if (mask := _mask(observations[name], info)) is None:
                    raise UsageError("It has no action mask, though the first ones had.")
                arrays[-1][row] = spec.actions.parse_mask(mask, 1)[0]
            except UsageError as error:
                where = f"of {name} in env {index} {self._when()}"
                raise UsageError(f"The observation {where}: {error}") from None
        if self._state_reader:
            try:
                _put(observed.state, index, self._state_reader, self._call(index, env.state))
            except BadValue as error:
                where = f"of the team in env {index} {self._when()}"
                raise UsageError(f"The state() {where}: {error}") from None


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


def _by_agent(field: Any, name: str) -> Mapping[Any, Any]:
    if isinstance(field, Mapping):
        return field
    raise BadValue(f"The {name}", f" must be a dict by agent, not {shown(field)}.")


class _Turn:
    """A move that is about to be made. An agent's `info` usually stands until its next one."""

    def __init__(self, env: Any) -> None:
        self._mover = env.aec_env.agent_selection
        self._infos = dict(env.aec_env.infos)
        self._numbers = {name: numbers_in(read_info(each)) for name, each in self._infos.items()}

    def news_in(self, infos: Mapping[Any, Any]) -> dict[Any, Any]:
        """Without the numbers that waiting agents still hold from an earlier move."""
        news = dict(infos)
        for name, before in self._infos.items():
            if name != self._mover and infos.get(name) is before:
                now, held = numbers_in(read_info(before)), self._numbers[name]
                # To leave a success out would count as a failure.
                news[name] = {k: now[k] for k in now if now[k] != held.get(k) or is_rate(k)}
        return news


def _mask(observation: Any, info: Any) -> Any:
    holders = (each for each in (observation, info) if isinstance(each, Mapping))
    return next((each[MASK_KEY] for each in holders if MASK_KEY in each), None)


def _zeros(layout: Layout | None, rows: int) -> Observation:
    """What absent agents see. A choice that cannot be 0 takes its nearest value."""
    leaves = layout.leaves if layout else ()
    parts = tuple(np.zeros((rows, *leaf.shape), leaf.stored_dtype) for leaf in leaves)
    for leaf, part in zip(leaves, parts, strict=True):
        if leaf.is_categorical:
            part[:] = np.minimum(np.maximum(leaf.low, 0), leaf.high)
    return parts


def _put(arrays: Observation, row: int, reader: Reader, raw: Any) -> None:
    for array, part in zip(arrays, reader.one(raw), strict=False):
        array[row] = part


def _arrays(observed: TeamObservation) -> list[Array]:
    return [part for parts in (*observed.observation, observed.state) for part in parts]
