"""Gymnasium's vector envs, in each of their autoreset modes, on NumPy arrays or tensors."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array

from rltool.arrays import (
    Array,
    Observation,
    copy_as,
    index_for,
    is_tensor,
    like,
    to_numpy,
    true_rows,
)
from rltool.envs.adapters.async_vector import AsyncVectorProcesses
from rltool.envs.adapters.attributes import (
    attribute_in_vector,
    copies_have,
    own_attribute,
    value_in_vector,
)
from rltool.envs.adapters.checked_copies import CheckedCopies
from rltool.envs.adapters.critic_state import (
    CRITIC,
    POLICY,
    has_critic_part,
    is_state_offered,
    with_critic,
)
from rltool.envs.adapters.final_observations import protect_last_steps
from rltool.envs.adapters.mask_method import MASK_METHOD, with_mask_in_info
from rltool.envs.exits import close_despite_exit, exits_refused
from rltool.envs.faults import UNKNOWN_COPY, culprit
from rltool.envs.infos import by_key, info_of_row, is_one_for_each_row, numbers_in, off_the_device
from rltool.envs.results import read_flags, read_infos, read_rewards, unpack_reset, unpack_step
from rltool.envs.signals import MASK_KEY
from rltool.envs.single_agent import SingleAgentEnv
from rltool.envs.snapshots import NoSnapshot
from rltool.envs.steps import RawStep, Readings
from rltool.errors import UsageError
from rltool.spaces import Leaf
from rltool.spaces.refusals import BadValue, in_row
from rltool.spaces.values import as_array, pick, read_batch, read_one


class VectorEnvs(SingleAgentEnv):
    _saved = (*SingleAgentEnv._saved, "_resetting")
    _vectorization = "a vector env"

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        space: Any = env.single_observation_space
        has_critic_key = has_critic_part(space) and bool(value_in_vector(env, "critic_only"))
        self._ask_state: Callable[[], Any] | None = None
        if not has_critic_key and (source := _state_source(env)):
            space, self._ask_state = with_critic(space, source[0]), source[1]
        super().__init__(space, env.single_action_space, env.num_envs, _time_limit(env))
        self.critic_only = has_critic_key or self._ask_state is not None
        self.device = _device_of(env)
        self._env = env
        self._mode = _autoreset_mode(env)
        if self._mode is not AutoresetMode.SAME_STEP and _can_reset_one_row(env):
            self._mode = AutoresetMode.DISABLED  # resetting rows here spends no step on it
        self._resetting: list[int] = []
        # The latest step's infos, those of the episodes that it ended, and their rows.
        self._stepped: tuple[Mapping[str, Any], Mapping[str, Any], list[int]] = {}, {}, []
        inner = env.unwrapped
        self._processes = (
            AsyncVectorProcesses(inner, self._when) if isinstance(inner, AsyncVectorEnv) else None
        )
        self._ask_masks: Callable[[], Any] | None = None
        self._checking: AbstractContextManager[None] = nullcontext()

    def _reset(self, seeds: list[int] | None) -> tuple[Observation, Mapping[str, Any]]:
        inner = self._env.unwrapped
        if self._mode is AutoresetMode.SAME_STEP:
            keys = [*self._signals.watched, *self.reduced_metrics]
            protect_last_steps(inner, keys + [MASK_KEY] * self.detects_masks)
        if type(inner) is SyncVectorEnv:
            self._checking = CheckedCopies(inner)
        # Given one seed, these would seed their envs with seed + i.
        takes_list = isinstance(inner, SyncVectorEnv | AsyncVectorEnv)
        takes_list |= getattr(inner, "takes_seed_list", False)
        seed: Any = seeds if takes_list or seeds is None else seeds[0]
        raw, self.info = unpack_reset(self._call(self._env.reset, seed=seed))
        self._resetting, self._stepped = [], ({}, {}, [])
        observation, info = self._observe(raw), self._by_key(self.info)
        if MASK_KEY in info:
            self._ask_masks = None
        if is_tensor(observation[0]):
            self.device = str(observation[0].device)
        return observation, self._with_masks(info)

    def _step(self, action: Array) -> RawStep:
        action = like(action, self.observation[0])
        result = self._call(self._env.step, self.actions.decode_batch(action))
        raw, reward, terminated, truncated, self.info = unpack_step(result)
        observation = reached = self._observe(raw)
        given = self._by_key(self.info)
        info = self._with_masks(given) if self._signals.entries else given
        if is_on_device := type(self.scores) is not np.ndarray:
            more = reward, terminated, truncated
            info, (reward, terminated, truncated) = self._off_the_device(info, more)
        reward = to_numpy(read_rewards(reward, self.num_envs))
        terminated = to_numpy(read_flags(terminated, self.num_envs, "terminated"))
        truncated = to_numpy(read_flags(truncated, self.num_envs, "truncated"))
        if idle := self._resetting:
            reward[idle], terminated[idle], truncated[idle] = 0, False, False
        rows = true_rows(terminated | truncated)
        if is_on_device:
            reward, terminated, truncated = (
                like(each, self.scores) for each in (reward, terminated, truncated)
            )
        if rows and self._mode is not AutoresetMode.DISABLED:
            self._mode = _autoreset_mode(self._env)  # a simulator learns its own at an end
        last_info = self._last_info(info) if rows else info
        ended = {row: numbers_in(info_of_row(last_info, row)) for row in rows}
        self._stepped = given, self._last_info(given) if rows else given, rows
        stepped: Readings = self._signals.read(info) if self._signals.entries else {}
        restarted: Readings = {}

        if self._mode is AutoresetMode.NEXT_STEP:
            self._resetting = rows
        elif rows and self._mode is AutoresetMode.DISABLED:
            options = {"reset_mask": terminated | truncated}
            raw, info = unpack_reset(self._call(self._env.reset, options=options))
            observation = self._with_rows(reached, self._observe(raw), rows)
            restarted = self._signals.read(self._with_masks(self._by_key(info)))
        elif rows:
            reached = self._with_final_observations(observation, info, rows)
            if last_info is info:  # its mask is for the new episode; the rest is the step's own
                last_info = {key: value for key, value in info.items() if key != MASK_KEY}
            restarted, final = stepped, self._signals.read(last_info)
            stepped = {entry: restarted[entry].with_rows(final[entry], rows) for entry in final}
        return RawStep(
            observation, reached, reward, terminated, truncated, ended, idle, stepped, restarted
        )

    def _last_info(self, info: Mapping[str, Any]) -> Mapping[str, Any]:
        return self._by_key(info["final_info"]) if "final_info" in info else info

    def _off_the_device(self, info: Mapping[str, Any], more: Sequence[Any]) -> Any:
        wanted = [key for entry in self._signals.entries for key in entry.keys]
        return off_the_device(info, self.num_envs, wanted, more)

    def step_infos(self) -> list[Mapping[Any, Any]]:
        return list(map(self._step_info, range(self.num_envs)))

    def latest_numbers(self, row: int) -> dict[str, float]:
        return numbers_in(self._step_info(row))

    def _step_info(self, row: int) -> Mapping[Any, Any]:
        info, last_info, ended = self._stepped
        if row in ended:
            return info_of_row(last_info, row)
        return info_of_row({key: info[key] for key in info if key != "final_info"}, row)

    def _use_mask_method(self) -> None:
        inner: Any = self._env.unwrapped
        if callable(method := own_attribute(self._env, MASK_METHOD)):
            self._ask_masks = method
        elif isinstance(inner, SyncVectorEnv):
            inner.envs[:] = [with_mask_in_info(env) for env in inner.envs]
        elif copies_have(inner, MASK_METHOD):
            self._ask_masks = lambda: list(inner.call(MASK_METHOD))

    def attribute(self, name: str) -> Any:
        return attribute_in_vector(self._env, name)

    def _users_envs(self) -> Sequence[Any]:
        return [self._env]

    def render(self) -> Any:
        inner = self._env.unwrapped
        with exits_refused("the env's render", self._when):
            if isinstance(inner, SyncVectorEnv):
                return inner.envs[0].render()
            frames: Any = self._env.render()
        is_batch = isinstance(frames, tuple | list) or getattr(frames, "ndim", 0) == 4
        return frames[0] if is_batch else frames

    def close(self) -> None:
        if self._processes:
            self._processes.close()
        close_despite_exit(self._env)

    def _copies(self) -> Sequence[Any]:
        inner = self._env.unwrapped
        if isinstance(inner, SyncVectorEnv):
            return inner.envs
        return self._processes.pipes if self._processes else ()

    def _culprit(self, error: BaseException) -> str:
        """A copy's `state` is called past its wrappers."""
        inner = self._env.unwrapped
        bare = [env.unwrapped for env in inner.envs] if isinstance(inner, SyncVectorEnv) else []
        named = (culprit(error, copies) for copies in (self._copies(), bare))
        return next((name for name in named if name != UNKNOWN_COPY), UNKNOWN_COPY)

    def _stateful(self) -> Any:
        if self._processes:
            raise NoSnapshot(
                "the workers of your own AsyncVectorEnv do not hand out their state; those of "
                "env.vectorization=async do"
            )
        return self._env

    def _call(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            with self._checking:
                return method(*args, **kwargs)
        except ValueError as error:
            # Gymnasium fails to stack infos of unequal shapes, and names neither key nor env.
            *_, (frame, _) = traceback.walk_tb(error.__traceback__)
            found = frame.f_locals
            if frame.f_code.co_name != "_add_info" or not {"key", "env_num"} <= {*found}:
                raise
            raise UsageError(
                f'info["{found["key"]}"] of env {found["env_num"]} {self._when()} differs from '
                f"that of the envs before it: {error}.\nGive it one shape in all copies."
            ) from None

    def _with_masks(self, info: Mapping[str, Any]) -> Mapping[str, Any]:
        return {**info, MASK_KEY: self._ask_masks()} if self._ask_masks else info

    def _by_key(self, info: Any) -> Mapping[str, Any]:
        return by_key(read_infos(info, self.num_envs))

    def _observe(self, raw: Any) -> Observation:
        whole = {POLICY: raw, CRITIC: self._ask_state()} if self._ask_state else raw
        return self._reader.batch(whole, self.num_envs)

    def _with_rows(self, base: Observation, source: Observation, rows: list[int]) -> Observation:
        merged = _copied(base)
        for part, replacement in zip(merged, source, strict=True):
            part[index_for(rows, part)] = like(replacement[index_for(rows, replacement)], part)
        return merged

    def _with_final_observations(
        self, observation: Observation, info: Mapping[str, Any], rows: list[int]
    ) -> Observation:
        if "final_obs" not in info:
            raise UsageError(
                'The vector env resets in the same step, but gave no info["final_obs"] when an '
                'episode ended.\nAdd it, or set metadata["autoreset_mode"] to what the env does.'
            )
        final, reached = info["final_obs"], _copied(observation)
        for part, before, leaf in zip(
            reached, self.observation, self.observations.leaves, strict=False
        ):
            index = index_for(rows, part)
            if self._ask_state and leaf.path[0] == CRITIC:
                part[index] = before[index]  # the reset has replaced the last state
                continue
            if is_one_for_each_row(final):
                for row in rows:
                    with in_row(row):
                        part[row] = like(read_one(leaf, self._part_of(leaf, final[row])), part)
            else:
                part[index] = like(_ended_rows(leaf, self._part_of(leaf, final), rows, part), part)
        return reached

    def _part_of(self, leaf: Leaf, final: Any) -> Any:
        return pick(leaf, {POLICY: final} if self._ask_state else final)


def _copied(observation: Observation) -> Observation:
    return tuple([copy_as(part, None) for part in observation])


def _ended_rows(leaf: Leaf, final: Any, rows: list[int], part: Array) -> Array:
    """Of a whole batch of last observations, in which the other rows may hold anything."""
    array = as_array(final)
    if array is None or array.shape[:1] != part.shape[:1]:
        return read_batch(leaf, final, len(part))[rows]
    try:
        return read_batch(leaf, array[index_for(rows, array)], len(rows))
    except BadValue as error:
        error.row = None if error.row is None else rows[error.row]
        raise


def _device_of(env: VectorEnv[Any, Any, Any]) -> str:
    """Until a reset shows it: the env's `device`, or else that of a tensor that it keeps."""
    kept = (each for each in vars(env.unwrapped).values() if is_tensor(each) and not each.is_cpu)
    named = own_attribute(env, "device") or next((each.device for each in kept), "cpu")
    return str(named) if str(named).startswith(("cuda", "mps")) else "cpu"


def _autoreset_mode(env: VectorEnv[Any, Any, Any]) -> AutoresetMode:
    # The attribute comes first, because `metadata` can be shared by all envs of a class.
    mode = getattr(env.unwrapped, "autoreset_mode", None)
    return AutoresetMode(mode or env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))


def _can_reset_one_row(env: VectorEnv[Any, Any, Any]) -> bool:
    """Exact types only: a wrapper may keep its own account of which rows are about to reset."""
    if type(env) is AsyncVectorEnv:
        return env.shared_memory  # without it, a worker resets once more at its next step
    return type(env) is SyncVectorEnv


def _time_limit(env: VectorEnv[Any, Any, Any]) -> int | None:
    inner: Any = env.unwrapped
    if isinstance(inner, SyncVectorEnv | AsyncVectorEnv):
        return value_in_vector(env, "_max_episode_steps")
    return getattr(inner, "max_episode_steps", getattr(inner.spec, "max_episode_steps", None))


def _state_source(env: VectorEnv[Any, Any, Any]) -> tuple[Any, Callable[[], Any]] | None:
    """The space of one copy's state, and what gives the batch of states, where there are such."""
    inner: Any = env.unwrapped
    if copies_have(env, "state_space") and copies_have(env, "state"):
        space = value_in_vector(env, "state_space")
        if is_state_offered(space, attribute_in_vector(env, "state")):
            batch: Any = create_empty_array(space, env.num_envs)
            return space, lambda: concatenate(space, inner.call("state"), batch)
    space = own_attribute(env, "single_state_space") or own_attribute(env, "state_space")
    state = own_attribute(env, "state")
    return (space, state) if is_state_offered(space, state) else None
