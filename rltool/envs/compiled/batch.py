"""Copies of a compiled env, which can all step in one native call."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from rltool.arrays import Observation
from rltool.envs.adapters.attributes import layers_of
from rltool.envs.adapters.serial import SerialEnvs
from rltool.envs.compiled import records
from rltool.envs.compiled.env import CompiledEnv
from rltool.envs.faults import UNKNOWN_COPY, culprit
from rltool.envs.infos import Reading, numbers_in
from rltool.envs.results import read_reward
from rltool.envs.signals import MASK_KEY
from rltool.envs.steps import Episode, RawStep
from rltool.spaces.refusals import in_row

_CHANGING_NOTHING = (OrderEnforcing, PassiveEnvChecker)


def serial_envs(envs: Sequence[gymnasium.Env[Any, Any]]) -> SerialEnvs:
    is_compiled = all(isinstance(x.unwrapped, CompiledEnv) and x.unwrapped.compiled for x in envs)
    return CompiledEnvs(envs) if is_compiled else SerialEnvs(envs)


class CompiledEnvs(SerialEnvs):
    """Its state stays in the copies, so that native steps and Python's can take turns.

    A native step fills `reached` and `rewards`, the flags, and `following`, to be acted on.
    `totals` are the scores before those of ended episodes start again, and `infos` is by key.
    """

    def __init__(self, envs: Sequence[gymnasium.Env[Any, Any]]) -> None:
        super().__init__(envs)
        for env in self._bare():
            env.machine().driver()  # now, so that no mistake in it waits for training
        from rltool.envs.compiled.compiling import step_rows

        self._step_rows = step_rows()

    def _bare(self) -> list[Any]:
        return [env.unwrapped for env in self.envs]

    def why_not_native(self) -> str | None:
        """What keeps Python in each step, if anything."""
        driver = self._bare()[0].machine().driver()
        for env in self.envs:
            *wrappers, bare = layers_of(env)
            others = [each for each in wrappers if type(each) not in _CHANGING_NOTHING]
            if [type(each) for each in others] not in ([], [TimeLimit]):
                return type(
                    next((x for x in others if type(x) is not TimeLimit), others[0])
                ).__name__
            if (type(bare).step, type(bare).reset) != (CompiledEnv.step, CompiledEnv.reset):
                return f"the methods of {type(bare).__name__}"
            if not bare.compiled or bare.machine().driver() is not driver:
                return "copies that differ"
        if self.clips_rewards or self._signals.lives or self._signals.watched:
            return "what is asked of its rewards or its info"
        if any(leaf.path == (MASK_KEY,) for leaf in self.observations.leaves):
            return "a mask in the observation"
        return None

    def prepare_native_steps(self, action: np.ndarray) -> tuple[int, int]:
        """The addresses of `step_rows`, and of its record for steps that read that array."""
        rows, first = self.num_envs, self._bare()[0]
        self.terminated, self.truncated, self.begins = np.zeros((3, rows), bool)
        self.totals, self.faults = np.zeros(rows), np.zeros(rows, np.int64)
        self._elapsed, self._most_steps, self._addresses = np.zeros((3, rows), np.int64)
        self._limits: list[Any] = [
            next((x for x in layers_of(env) if type(x) is TimeLimit), None) for env in self.envs
        ]
        self._copies_at_work = self._bare()
        masks = [np.zeros((rows, sum(self.actions.counts)), bool) for _ in range(2 * self.masked)]
        self.reached_with_mask: Observation = (*self.reached, *masks[:1])
        self.following: Observation = (*self._blank(), *masks[1:])
        self.infos = {key: np.zeros(rows, first._state[key].dtype) for key in first.info_keys}

        names = [*first.machine().observed, *[MASK_KEY] * self.masked]
        pairs = zip(names, self.reached_with_mask, self.following, strict=True)
        outputs = [_output(first._state, *each) for each in pairs]
        outputs += [_output(first._state, key, array, None) for key, array in self.infos.items()]
        arrays = {
            "copies": self._addresses,
            "actions": action,
            "decoders": np.array(self.actions.describe_numbers(), records.DECODER),
            "outputs": np.array(outputs, records.OUTPUT),
            "elapsed": self._elapsed,
            "limits": self._most_steps,
            "scores": self.scores,
            "totals": self.totals,
            "rewards": self.rewards,
            "terminated": self.terminated,
            "truncated": self.truncated,
            "first": self.begins,
            "faults": self.faults,
            "choice_ends": np.cumsum(self.actions.counts, dtype=np.int64),
            **dict(zip(("mask", "next_mask"), masks, strict=False)),
        }
        self._record, self._kept_alive = np.zeros(1, records.ROWS), arrays
        for name, array in arrays.items():
            self._record[name] = array.ctypes.data
        self._record[["rows", "action_size", "action_is_whole", "output_count", "choices"]] = (
            *(rows, self.actions.size, self.actions.discrete),
            *(len(outputs), len(self.actions.counts) * self.masked),
        )
        return self._step_rows.address, self._record.ctypes.data

    def before_native_steps(self) -> None:
        self._addresses[:] = [env.machine().address for env in self._copies_at_work]
        self._elapsed[:] = [limit._elapsed_steps if limit else 0 for limit in self._limits]
        self._most_steps[:] = [
            limit._max_episode_steps if limit else 2**62 for limit in self._limits
        ]

    def after_native_steps(
        self, ended: np.ndarray, totals: np.ndarray, infos: dict[str, np.ndarray]
    ) -> list[Episode]:
        """Takes what `begins`, `totals` and `infos` were after each step, and settles all those."""
        for limit, elapsed in zip(self._limits, self._elapsed.tolist(), strict=True):
            if limit:
                limit._elapsed_steps = elapsed
        episodes, start, reduced = [], self._steps, 0
        for step, row in np.argwhere(ended).tolist() if ended.any() else ():
            numbers = numbers_in({key: values.item(step, row) for key, values in infos.items()})
            if self.reductions:
                self._reduce(infos, range(reduced, reduced := step + 1))
                self.reductions.finish(row, numbers)
            length = start + step + 1 - self._episode_starts[row]
            self._episode_starts[row] += length
            episodes.append(Episode(row, totals.item(step, row), length, numbers))
        if self.reductions:
            self._reduce(infos, range(reduced, len(ended)))
        self._steps += len(ended)
        self.observation = tuple(map(np.ndarray.copy, self.following))
        self.first = self.done = self.begins.copy()
        if infos and len(ended):
            for row, values in enumerate(
                zip(*(x[-1].tolist() for x in infos.values()), strict=True)
            ):
                self._local.info = self._local.stepped[row] = dict(zip(infos, values, strict=True))
        return episodes

    def _reduce(self, infos: dict[str, np.ndarray], steps: range) -> None:
        assert self.reductions is not None
        missing = np.full((len(steps), self.num_envs), np.nan)
        names = self.reductions.kinds
        columns = [infos[x][steps.start : steps.stop] if x in infos else missing for x in names]
        values = np.stack(columns, 1, dtype=float)
        for each in np.where(np.isfinite(values), values, np.nan):
            self.reductions.add(each, self._all)

    def refuse_native_step(self) -> None:
        """Raises the error of a step that a check has stopped."""
        self._steps += 1
        self._guarded(self._raise_fault, None)
        reached = self.reached_with_mask
        self._check_step(RawStep(self.following, reached, self.rewards, self._none, self._none, {}))

    def _raise_fault(self, _: None) -> None:
        for row, fault in enumerate(self.faults.tolist()):
            if fault == records.NO_ACTION_ALLOWED and self._signals.masks:
                self._signals.masks.take(Reading(self.following[-1], {}), (), self._when())
            elif fault:
                self._copies_at_work[row].raise_again(fault == records.RAISED_IN_RESET)
            with in_row(row):
                read_reward(self.rewards[row])

    def _culprit(self, error: BaseException) -> str:
        """A native step's fault is raised past the wrappers."""
        named = culprit(error, self._bare())
        return super()._culprit(error) if named == UNKNOWN_COPY else named


def _output(state: np.ndarray, name: str, reached: np.ndarray, following: np.ndarray | None) -> Any:
    field, offset = state[name], state.dtype.fields[name][1]  # type: ignore[index]
    addresses = reached.ctypes.data, 0 if following is None else following.ctypes.data
    if field.dtype == reached.dtype:
        return offset, field.nbytes, records.AS_BYTES, *addresses
    kind = records.FROM_DOUBLES if field.dtype.kind == "f" else records.FROM_INTEGERS
    kind = records.TO_FLAGS if reached.dtype == bool else kind
    return offset, field.size, kind, *addresses
