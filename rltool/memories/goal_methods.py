"""Calls an env's `compute_reward` and `compute_terminated` on many pairs of goals."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from rltool.arrays import to_numpy
from rltool.errors import UsageError


def method_finder(env: Any) -> Callable[[str], Any]:
    """Gives the methods of a Gymnasium env or of a batched one by name, and None for no method."""
    if hasattr(env, "has_wrapper_attr"):
        return lambda name: env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None
    twin = env.for_each_copy(_twin_of_vector)[0]
    return env.attribute if twin is None else method_finder(twin)


def _twin_of_vector(env: Any) -> Any:
    """A worker of Gymnasium's would end at the error that a trial call may raise in it."""
    from gymnasium.vector import AsyncVectorEnv

    if not isinstance(inner := getattr(env, "unwrapped", None), AsyncVectorEnv):
        return None
    with inner.env_fns[0]() as twin:
        return twin


class ReadsInfo(UsageError):
    def __init__(self, method: str, key: Any) -> None:
        self.method, self.key = method, key
        super().__init__(method, key)

    def __str__(self) -> str:
        way_out = {
            "compute_reward": "add that part of the reward in step, and set "
            "memory.extra_reward=keep",
            "compute_terminated": "end the episode for that reason in step alone",
        }
        return (
            f"The env's {self.method} reads info[{self.key!r}], and memory=hindsight keeps no "
            f"info.\nIf that does not depend on the goal, {way_out[self.method]}. If it does, "
            "make it a part of achieved_goal."
        )


class _NoInfo(dict[Any, Any]):
    """Stands for a step's info. A method may write to it, and is refused if it reads."""

    def __init__(self, method: str) -> None:
        self._method = method

    def __missing__(self, key: Any) -> NoReturn:
        raise ReadsInfo(self._method, key)

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key]

    def __contains__(self, key: Any) -> bool:
        return self[key] is not self


class GoalMethod:
    """Takes `[pairs, ...]` achieved and desired goals, and gives a float for each pair.

    A method for one pair may take a batch without complaint and give nonsense, as a norm without
    an axis does. So it gets batches only if it answers a trial batch as it does pair by pair.
    """

    def __init__(
        self, name: str, method: Callable[..., Any], achieved: np.ndarray, desired: np.ndarray
    ) -> None:
        """`achieved` and `desired` are one goal each, to try the method on."""
        self._name, self._method = name, method
        # No axis of a goal is as long as the batch, and some of its pairs are at their goal.
        count = next(count for count in range(5, 99) if count not in achieved.shape)
        trial = (
            np.array([achieved] * count),
            np.array([desired if index % 2 else achieved for index in range(count)], desired.dtype),
        )
        together, apart = _attempt(self._together, *trial), _attempt(self._apart, *trial)
        if isinstance(apart, Exception):
            if isinstance(apart, ReadsInfo) or isinstance(together, Exception):
                raise self._refusal(apart) from None
            self._takes_batches = True
        else:
            self._takes_batches = not isinstance(together, Exception) and np.allclose(
                together, apart, atol=0
            )

    def __call__(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        if not len(achieved):
            return np.zeros(0)
        # It gets copies, since it may work in place.
        call = self._together if self._takes_batches else self._apart
        values = call(achieved.copy(), desired.copy())
        if not np.isfinite(values).all():
            place = np.isfinite(values).argmin()
            raise UsageError(
                f"The env's {self._name} gave {values[place]} for the achieved goal "
                f"{achieved[place]} and the desired goal {desired[place]}.\nmemory=hindsight "
                "needs a number for every pair, also where the two are equal."
            )
        return values

    def _together(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        values = to_numpy(self._method(achieved, desired, _NoInfo(self._name)))
        return values.astype(np.float64, casting="same_kind").reshape(len(achieved))

    def _apart(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        method, info = self._method, _NoInfo(self._name)
        values = np.array([method(a, d, info) for a, d in zip(achieved, desired, strict=True)])
        return values.astype(np.float64, casting="same_kind").reshape(len(achieved))

    def _refusal(self, error: Exception) -> Exception:
        if isinstance(error, ReadsInfo | NotImplementedError):
            return error
        return UsageError(
            f"memory=hindsight could not get a number from the env's {self._name}: "
            f"{type(error).__name__}: {error}\nIt must take (achieved_goal, desired_goal, info), "
            "as one pair of goals or as a batch, and need nothing from info."
        )


def _attempt(
    call: Callable[..., np.ndarray], achieved: np.ndarray, desired: np.ndarray
) -> np.ndarray | Exception:
    try:
        return call(achieved.copy(), desired.copy())
    except Exception as error:  # The user's code may fail in any way on a form that it never met.
        return error
