"""The batched form of an env of one agent, which settles its episodes' ends and blames faults."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import gymnasium
import numpy as np

from rltool.arrays import (
    Array,
    Observation,
    all_finite,
    copy_as,
    is_tensor,
    like,
    to_numpy_together,
)
from rltool.envs.batched import BatchedEnv
from rltool.envs.exits import explain_exit
from rltool.envs.faults import Overdue, call_within, culprit, explain_overdue
from rltool.envs.groups import SOLE_AGENT, Group, places_in
from rltool.envs.results import failed_unpacking
from rltool.envs.signals import MASK_KEY, Lives, Masks, Signals, Watched
from rltool.envs.steps import NOTHING, Episode, RawStep, Step
from rltool.errors import UsageError
from rltool.spaces import ActionCodec, Layout
from rltool.spaces.refusals import BadValue
from rltool.spaces.values import Reader, not_finite

T = TypeVar("T")


class SingleAgentEnv(BatchedEnv):
    """It is one group, with a row for each copy.

    If `critic_only`, the observation space is `Dict(policy=..., critic=...)`, and the policy must
    not see the second part.
    """

    is_team = False
    observation: Observation
    first: Array
    masked: bool
    critic_only = False
    _vectorization = "one process"
    _saved: Sequence[str] = (*BatchedEnv._saved, "scores", "_episode_starts")

    def __init__(
        self,
        observation_space: gymnasium.Space[Any],
        action_space: gymnasium.Space[Any],
        num_envs: int,
        time_limit: int | None,
    ) -> None:
        super().__init__(observation_space, action_space, num_envs, time_limit)
        self.observations = Layout.of(observation_space, "observation")
        self.use_actions(0, ActionCodec(Layout.of(action_space, "action")))
        self.places = places_in(self.groups, num_envs)
        self._action_shape = (num_envs, self.actions.size)
        self._reader = Reader(self.observations)
        self._signals = Signals(num_envs)
        self.masked = self._has_signals = False
        self.clips_rewards = False  # these two are for the owner to change, before `reset`
        self.step_timeout_s: float | None = None

    # What an adapter writes

    @abstractmethod
    def _reset(self, seeds: list[int] | None) -> tuple[Observation, Mapping[str, Any]]:
        """The first observations, and the infos in a vector env's form."""

    @abstractmethod
    def _step(self, action: Array) -> RawStep: ...

    @abstractmethod
    def _copies(self) -> Sequence[Any]:
        """For each row, an object that is on the stack while that row is at work."""

    @abstractmethod
    def _use_mask_method(self) -> None:
        """Where the env has `action_masks()`, its answers come with the infos from now on."""

    # What its owner can ask for

    def watch(self, name: str, shape: Sequence[int]) -> None:
        """From the next `reset` on, `Step.extras[name]` holds `info[name]` of each step."""
        self._signals.watched[name] = Watched((name,), tuple(shape))

    def watch_lives(self, required: bool = True) -> None:
        """From the next `reset` on, a lost life sets `Step.terminated`, and the episode goes on."""
        self._signals.lives = Lives(required)

    def supply_action_bounds(self, low: float, high: float) -> None:
        self.use_actions(0, self.actions.with_bounds(low, high))
        self.action_space = self.actions.layout.space()

    # Its one group

    def use_actions(self, group: int, actions: ActionCodec) -> None:
        self.actions, self.groups = actions, [Group([SOLE_AGENT], self.observations, actions)]

    def by_group(self, value: Any) -> Sequence[Any]:
        return (value,)

    def from_groups(self, items: Sequence[Any]) -> Any:
        return items[0]

    def from_agents(self, items: dict[Any, Any]) -> Any:
        return items[SOLE_AGENT]

    # Stepping

    def _start_episodes(self, seed: int | None, seeds: list[int] | None) -> None:
        masks = Masks(self.actions, self.observations, self.critic_only) if self._may_mask else None
        if masks and not masks.in_observation:
            self._use_mask_method()
        self._signals.feed(self.reductions)
        with self.snapshots.around_reset(seed):
            observation, info = self._guarded(self._reset, seeds)
        self._check(observation)
        self._all = like(np.ones(self.num_envs, bool), observation[0])
        self._none = ~self._all
        self.first, self.done = self._all, self._none
        self.scores = copy_as(self._none, np.float64)
        self._episode_starts = [0] * self.num_envs
        self.observation = self._signals.start(masks, observation, info, self._when())
        self.masked, self._has_signals = self._signals.masks is not None, self._signals.is_needed

    def step(self, action: Array) -> Step:
        if not self._is_action(action):
            raise UsageError(
                f"A batched env takes one array of shape {self._action_shape}: for each copy, the "
                f"numbers of its action, in [-1, 1] or counted from 0. It got {action!r}."
            )
        self._steps += 1
        return self._settle(self._guarded(self._step, action))

    def episode_age(self, row: int) -> int:
        """How many steps that copy's running episode has had."""
        return self._steps - self._episode_starts[row]

    def _is_action(self, action: Any) -> bool:
        return getattr(action, "shape", None) == self._action_shape

    def _culprit(self, error: BaseException) -> str:
        return culprit(error, self._copies())

    @property
    def _may_mask(self) -> bool:
        return self.detects_masks and not self.actions.continuous

    def _wanted_keys(self) -> list[str]:
        """All that may be read from an info."""
        return self._signals.required_keys() + ([MASK_KEY] if self._may_mask else [])

    def _guarded(self, work: Callable[[Any], T], argument: Any) -> T:
        try:
            if self.step_timeout_s is None:
                return work(argument)
            return call_within(self.step_timeout_s, work, argument)
        except Overdue as error:
            seconds = self.step_timeout_s or 0
            raise explain_overdue(error, self._culprit(error), self._when(), seconds) from None
        except (Exception, SystemExit) as error:
            self._blame(error)
            raise

    def _blame(self, error: BaseException) -> None:
        """Adds the copy and the step to the error, or raises one that has them."""
        if isinstance(error, BadValue):
            raise error.at(self._when()) from None
        if refusal := failed_unpacking(error):
            raise refusal.at(self._when(), self._culprit(error)) from None
        if not isinstance(error, UsageError):
            moment = self._when() if self._steps else "in its first reset"
            if isinstance(error, SystemExit):
                raise explain_exit(error, self._culprit(error), moment) from None
            error.add_note(f"Raised by {self._culprit(error)} {moment}.")

    def _check(self, observation: Observation) -> None:
        try:
            self._reader.check(observation)
        except BadValue as error:
            raise error.at(self._when()) from None

    def _settle(self, raw: RawStep) -> Step:
        self.observation, reached, reward, terminated, truncated, ended, idle, _, _ = raw
        if type(reward) is np.ndarray:
            self._check_step(raw)
            self.scores += reward
            scores = self.scores
        else:
            scores = self._check_and_score_on_device(raw)

        valid, episodes = self._all, []
        self.first = self.done = self._none
        if ended or idle:
            self.first = self.done = terminated | truncated
            for row, numbers in ended.items():
                episodes.append(Episode(row, float(scores[row]), self.episode_age(row), numbers))
            if idle:
                is_idle = np.zeros(self.num_envs, bool)
                is_idle[list(idle)] = True
                valid = like(~is_idle, valid)
                self.first = self.done | ~valid
            self.scores[self.first] = 0
            for row in (*ended, *idle):
                self._episode_starts[row] = self._steps
        if self.clips_rewards:
            reward = reward.sign() if is_tensor(reward) else np.sign(reward)
        count = self.num_envs - len(idle)
        step = Step(reached, reward, terminated, truncated, valid, count, episodes, NOTHING)
        return self._with_signals(step, raw) if self._has_signals else step

    def _check_step(self, raw: RawStep) -> None:
        self._check(raw.next_observation)
        if raw.observation is not raw.next_observation:
            self._check(raw.observation)
        if not all_finite(raw.reward):
            raise not_finite(raw.reward, "the reward").at(self._when())

    def _check_and_score_on_device(self, raw: RawStep) -> np.ndarray:
        """Returns the new `scores`, which come back with the checks in one wait."""
        proofs = [raw.reward.isfinite().all(), *self._reader.proofs(raw.next_observation)]
        if raw.observation is not raw.next_observation:
            proofs += self._reader.proofs(raw.observation)
        totals = self.scores + raw.reward
        scores, *are_sound = to_numpy_together([totals, *proofs])
        if not all(are_sound):
            self._check_step(raw)
        self.scores.copy_(totals)
        return scores

    def _with_signals(self, step: Step, raw: RawStep) -> Step:
        signals = self._signals
        if signals.suspects_masks:
            signals.warn_of_late_masks(self.info)
            self._has_signals = signals.is_needed
        self.observation, step = signals.complete(step, raw, self._when())
        return step

    # Snapshots

    @property
    def _life_counts(self) -> Any:
        return self._signals.lives and self._signals.lives.counts

    @_life_counts.setter
    def _life_counts(self, counts: Any) -> None:
        if self._signals.lives:
            self._signals.lives.counts = counts

    def _form(self) -> str:
        extras = " with masks" * self.masked + " with lives" * bool(self._signals.lives)
        return f"{self.num_envs} x {self.observations}{extras} in {self._vectorization}"
