"""What only a plain env's own results show, before the adapter copies and converts them."""

import copy
import inspect
import re
import warnings
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils.passive_env_checker import env_reset_passive_checker, env_step_passive_checker

from rltool.envs.adapters.final_observations import deep_copy
from rltool.envs.adapters.serial import SerialEnvs
from rltool.envs.results import unpack_reset, unpack_step
from rltool.spaces import Leaf
from rltool.spaces.refusals import in_row
from rltool.spaces.values import as_numbers, read_one
from rltool.trainers.checkup.findings import Finding
from rltool.trainers.checkup.play import Play

_STEPS = 20
_CONFORM = "Return what Gymnasium's Env API defines."


def raw_findings(env: SerialEnvs, seed: int) -> Iterator[Finding]:
    spy = env.envs[0] = _Spy(env.envs[0])
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            env.reset(seed)
            Play(env, seed).run(_STEPS)
    finally:
        env.envs[0] = spy.env
    complaints = [str(each.message) for each in caught if "gymnasium" in each.filename]
    complaints += spy.complaints
    for text in dict.fromkeys(re.sub(r"\x1b\[\d+m|WARN: ", "", text) for text in complaints):
        if not text.startswith(("The obs ", "The `obs`")):  # those are told better below
            yield Finding("warning", f"Gymnasium's checker: {text}", _CONFORM)
    for leaf in env.observations.leaves:
        parts = [(leaf.pick(given), leaf.pick(kept)) for given, kept in spy.observations]
        yield from _other_dtype(leaf, [kept for _, kept in parts])
        if any(
            not np.array_equal(read_one(leaf, given), read_one(leaf, kept)) for given, kept in parts
        ):
            yield Finding(
                "note",
                f"The env reuses the array of {leaf.label('obs')}: a later step overwrites it.",
                "rltool copies it in time, but wrappers and other tools may not. Return a copy.",
            )


def _other_dtype(leaf: Leaf, values: list[Any]) -> Iterator[Finding]:
    """One that loses values has stopped the play before."""
    dtypes = {array.dtype for array in map(as_numbers, values) if array is not None}
    if leaf.kind == "Box" and (others := dtypes - {leaf.dtype}):
        yield Finding(
            "note",
            f"{leaf.label('obs')} has dtype {others.pop()}, and its space says {leaf.dtype}; "
            "rltool converts it.",
            "Make the space's dtype and the observation's agree.",
        )


class _Spy(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Keeps each observation as it was given and as it was then, and goes through the checker.

    The checker gets a sample of the space in its place, as it fails on some that rltool takes.
    """

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        self.observations: list[tuple[Any, Any]] = []
        self.complaints: list[str] = []
        self._sample = copy.deepcopy(env.observation_space).sample()

    def reset(self, **arguments: Any) -> Any:
        result = self.env.reset(**arguments)
        with in_row(0):
            self._note(unpack_reset(result), env_reset_passive_checker, **arguments)
        return result

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        with in_row(0):
            self._note(unpack_step(result), env_step_passive_checker, action)
        return result

    def _note(self, result: Any, checker: Any, *args: Any, **kwargs: Any) -> None:
        self.observations.append((result[0], deep_copy(result[0])))

        def replay(*_: Any, **__: Any) -> Any:
            return self._sample, *result[1:]

        replay.__signature__ = _with_usual_names(self.env.reset)  # type: ignore[attr-defined]
        stand_in = SimpleNamespace(
            observation_space=self.observation_space, step=replay, reset=replay
        )
        try:
            checker(stand_in, *args, **kwargs)
        except (AssertionError, TypeError, ValueError) as error:  # the type depends on the version
            self.complaints.append(str(error))


def _with_usual_names(reset: Any) -> inspect.Signature:
    """The checker reads this signature, and knows `**` by the name `kwargs` alone."""
    parameters = inspect.signature(reset).parameters.values()
    return inspect.Signature(
        [x.replace(name="kwargs") if x.kind is x.VAR_KEYWORD else x for x in parameters]
    )
