"""What only a plain env's own results show, before the adapter copies and converts them."""

import copy
import re
import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils.passive_env_checker import env_reset_passive_checker, env_step_passive_checker

from rltool.arrays import to_numpy
from rltool.envs.serial import SerialEnvs
from rltool.spaces import Leaf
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
        complaints = [str(each.message) for each in caught if "gymnasium" in each.filename]
    except AssertionError as error:
        complaints = [str(error)]
    finally:
        env.envs[0] = spy.env
    for text in dict.fromkeys(re.sub(r"\x1b\[\d+m|WARN: ", "", text) for text in complaints):
        if not text.startswith(("The obs ", "The `obs`")):  # those are told better below
            yield Finding("warning", f"Gymnasium's checker: {text}", _CONFORM)
    for leaf in env.observations.leaves:
        parts = [(leaf.pick(given), leaf.pick(kept)) for given, kept in spy.observations]
        yield from _wrong_dtype(leaf, [to_numpy(kept) for _, kept in parts])
        if any(not np.array_equal(to_numpy(given), to_numpy(kept)) for given, kept in parts):
            yield Finding(
                "note",
                f"The env reuses the array of {leaf.label('obs')}: a later step overwrites it.",
                "rltool copies it in time, but wrappers and other tools may not. Return a copy.",
            )


def _wrong_dtype(leaf: Leaf, values: list[np.ndarray]) -> Iterator[Finding]:
    def found(dtype: np.dtype) -> str:
        return f"{leaf.label('obs')} has dtype {dtype}, and its space says {leaf.dtype}"

    remedy = "Make the space's dtype and the observation's agree."
    for value in values:
        if leaf.stored_dtype.kind != "f" and (value.astype(leaf.stored_dtype) != value).any():
            yield Finding("error", f"{found(value.dtype)}, which loses its values.", remedy)
            return
    if leaf.kind == "Box" and (others := {value.dtype for value in values} - {leaf.dtype}):
        yield Finding("note", f"{found(others.pop())}; rltool converts it.", remedy)


class _Spy(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Keeps each observation as it was given and as it was then, and goes through the checker."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        self.observations: list[tuple[Any, Any]] = []

    def reset(self, **arguments: Any) -> Any:
        return self._noted(env_reset_passive_checker(self.env, **arguments))

    def step(self, action: Any) -> Any:
        return self._noted(env_step_passive_checker(self.env, action))

    def _noted(self, result: Any) -> Any:
        self.observations.append((result[0], copy.deepcopy(result[0])))
        return result
