"""What a stored step would have earned under another goal, by the env's own rules."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

import numpy as np

from rltool.errors import UsageError
from rltool.memories.goal_methods import GoalMethod
from rltool.memories.ring import Ring
from rltool.memories.samplers import read
from rltool.spaces import Layout, Leaf

ExtraReward = Literal["refuse", "keep", "drop"]

DESIRED = 'observation["desired_goal"]'
NEXT_DESIRED = f"next_{DESIRED}"
NEXT_ACHIEVED = 'next_observation["achieved_goal"]'

_ROUNDING = 1e-6  # Storing a goal as float32 moves it by less than this share.


class RewardMismatch(UsageError):
    def __init__(self, given: float, computed: float) -> None:
        self.given, self.computed = given, computed
        super().__init__(given, computed)

    def __str__(self) -> str:
        return (
            f"A step's reward was {self.given:.6g}, and compute_reward gives {self.computed:.6g} "
            "for its goals, so memory=hindsight would mix two rewards.\nIf the difference is the "
            "same for any goal, as a crash's cost is, set memory.extra_reward=keep. Otherwise "
            "remove the wrapper or setting that changes rewards or goals, and let compute_reward "
            "depend on its arguments alone. memory.extra_reward=drop trains with the mix."
        )


def goal_leaves(observations: Layout) -> tuple[Leaf, Leaf]:
    """The achieved goal and the desired one."""
    leaves = {leaf.path: leaf for leaf in observations.leaves}
    achieved, desired = leaves.get(("achieved_goal",)), leaves.get(("desired_goal",))
    if achieved is None or desired is None:
        raise UsageError(
            "memory=hindsight needs observations that are a Dict with one array under each of "
            f"achieved_goal and desired_goal, and these are {observations}.\nLeave memory out, or "
            "give the env those two and a method compute_reward(achieved_goal, desired_goal, info)."
        )
    if achieved.shape != desired.shape or (
        desired.is_categorical and str(achieved) != str(desired)
    ):
        raise UsageError(
            f"memory=hindsight puts an achieved_goal, {achieved}, in the place of a desired_goal, "
            f"{desired}.\nGive both the same space."
        )
    return achieved, desired


class GoalRules:
    """`find` gives a method of the env by its name, or None."""

    def __init__(
        self,
        find: Callable[[str], Any],
        observations: Layout,
        extra_reward: ExtraReward,
        terminal_reward: float | None,
    ) -> None:
        self._find, self._extra_reward, self._terminal_reward = find, extra_reward, terminal_reward
        self._achieved, self._desired = goal_leaves(observations)
        if not callable(find("compute_reward")):
            raise UsageError(
                "memory=hindsight needs the env's compute_reward(achieved_goal, desired_goal, "
                "info), and this env has none.\nAdd that method, or leave memory out."
            )
        self._has_warned = False
        self.forget_methods()

    def forget_methods(self) -> None:
        """They are looked up when next needed, since resuming replaces the env's objects."""
        self._methods: tuple[GoalMethod, GoalMethod | None] | None = None

    def outcomes(
        self, ring: Ring, entries: np.ndarray, goals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The reward and `terminated` of those steps, if each had had its one of `goals`."""
        self._look_up_methods(ring)
        achieved = read(ring, NEXT_ACHIEVED, entries)
        rewards = self._rewards(achieved, goals)
        terminated = self._ends(achieved, goals, rewards)
        # An end that the step's own goal does not explain, such as a crash, comes with any goal.
        if len(ended := read(ring, "terminated", entries).nonzero()[0]):
            self._warn_if_ends_are_unknown(ring)
            own = self._own_goals_and_rewards(ring, entries[ended])
            terminated[ended] |= ~self._ends(achieved[ended], *own)
        if self._extra_reward == "keep":
            rewards += read(ring, "reward", entries) - self._own_goals_and_rewards(ring, entries)[1]
        return rewards, terminated

    def check(self, ring: Ring, entries: np.ndarray) -> None:
        """Refuses steps whose reward or end was not what the rules give for their own goals."""
        self._look_up_methods(ring)
        achieved, given = read(ring, NEXT_ACHIEVED, entries), read(ring, "reward", entries)
        goals, rewards = self._own_goals_and_rewards(ring, entries)
        if self._extra_reward == "refuse":
            for place in (~_are_close(given, rewards)).nonzero()[0]:
                if not _is_among(
                    given[place], self._rewards(*_nearby(achieved[place], goals[place]))
                ):
                    raise RewardMismatch(float(given[place]), float(rewards[place]))
        terminated = read(ring, "terminated", entries)
        if self._extra_reward != "drop":
            for place in (self._ends(achieved, goals, rewards) & ~terminated).nonzero()[0]:
                nearby = _nearby(achieved[place], goals[place])
                if self._ends(*nearby, self._rewards(*nearby)).all():
                    raise self._went_on(rewards[place])

    def _warn_if_ends_are_unknown(self, ring: Ring) -> None:
        if not (self._has_warned or self.knows_ends(ring)):
            self._has_warned = True
            logging.getLogger("rltool").warning(
                "The env ends episodes and has no compute_terminated, so memory=hindsight keeps "
                "each end under every goal. If reaching the goal ends an episode, add that "
                "method, or set memory.terminal_reward to the least reward at the goal."
            )

    def _look_up_methods(self, ring: Ring) -> None:
        if self._methods is not None:
            return
        entry = ring["valid"].reshape(-1).byte().argmax(0, keepdim=True).cpu().numpy()
        pair = self._as_given(read(ring, NEXT_ACHIEVED, entry), read(ring, DESIRED, entry))
        trial, ends = [np.asarray(goals[0]) for goals in pair], None
        if callable(method := self._find("compute_terminated")):
            with suppress(NotImplementedError):  # as Gymnasium-Robotics' base class leaves it
                ends = GoalMethod("compute_terminated", method, *trial)
        if ends and self._terminal_reward is not None:
            raise UsageError("The env has compute_terminated. Leave memory.terminal_reward out.")
        self._methods = GoalMethod("compute_reward", self._find("compute_reward"), *trial), ends

    def _as_given(self, achieved: np.ndarray, desired: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In the dtypes of the env's own space."""
        return (
            achieved.astype(self._achieved.dtype, copy=False),
            desired.astype(self._desired.dtype, copy=False),
        )

    def _rewards(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        assert self._methods is not None
        return self._methods[0](*self._as_given(achieved, desired))

    def knows_ends(self, ring: Ring) -> bool:
        self._look_up_methods(ring)
        return self._terminal_reward is not None or bool(self._methods and self._methods[1])

    def _ends(self, achieved: np.ndarray, desired: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        if self._terminal_reward is not None:
            return rewards >= self._terminal_reward
        if self._methods and (method := self._methods[1]):
            return method(*self._as_given(achieved, desired)) != 0
        return np.zeros(len(achieved), bool)

    def _own_goals_and_rewards(
        self, ring: Ring, entries: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Where the goal moves in a step, some envs pay for the old one and some for the new."""
        achieved = read(ring, NEXT_ACHIEVED, entries)
        goals, later = read(ring, DESIRED, entries), read(ring, NEXT_DESIRED, entries)
        rewards = self._rewards(achieved, goals)
        if len(moved := (goals != later).any(tuple(range(1, goals.ndim))).nonzero()[0]):
            given = read(ring, "reward", entries[moved])
            others = self._rewards(achieved[moved], later[moved])
            is_closer = abs(others - given) < abs(rewards[moved] - given)
            moved = moved[is_closer]
            goals[moved], rewards[moved] = later[moved], others[is_closer]
        return goals, rewards

    def _went_on(self, reward: float) -> UsageError:
        if self._terminal_reward is not None:
            return UsageError(
                f"An episode went on after a reward of {reward:.6g}, and memory.terminal_reward is "
                f"{self._terminal_reward:g}.\nRaise it, or leave it out if goals end no episode."
            )
        return UsageError(
            "An episode went on after a step for which the env's compute_terminated is true, so "
            "memory=hindsight would learn of ends that the env does not have.\nMake step and "
            "compute_terminated agree, wrappers included. If the two follow a tolerance that "
            "changes, memory.extra_reward=drop trains without comparing them."
        )


def _nearby(achieved: np.ndarray, desired: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Three pairs: a rounding error further apart than this one, itself, and that much nearer."""
    error = np.zeros_like(achieved)
    if achieved.dtype.kind == "f":
        error = _ROUNDING * np.maximum(abs(achieved), abs(desired)) * np.sign(desired - achieved)
    return np.array([achieved - error, achieved, achieved + error]), np.array([desired] * 3)


def _is_among(reward: float, nearby: np.ndarray) -> bool:
    """A reward that jumps at a threshold takes no value in between, and a smooth one takes all."""
    low, high = nearby.min(), nearby.max()
    return bool(
        _are_close(reward, nearby).any() or (low < nearby[1] < high and low < reward < high)
    )


def _are_close(given: Any, computed: np.ndarray) -> np.ndarray:
    return abs(given - computed) <= 1e-4 * abs(computed) + 1e-9
