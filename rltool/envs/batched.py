"""The form that every env takes inside rltool."""

import logging
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeVar

import gymnasium
import numpy as np

from rltool.arrays import Array, Observation, all_finite, copy_as, is_tensor, like
from rltool.envs.exits import explain_exit
from rltool.envs.faults import Overdue, call_within, culprit, explain_overdue, name_step
from rltool.envs.infos import InfoEntry, Reading, by_key
from rltool.envs.results import failed_unpacking
from rltool.envs.signals import MASK_KEY, Lives, Masks, Watched
from rltool.envs.snapshots import NoSnapshot, Snapshots
from rltool.envs.steps import NOTHING, Episode, RawStep, Step
from rltool.errors import UsageError
from rltool.seeding import derive_seed
from rltool.spaces import ActionCodec, Layout
from rltool.spaces.refusals import BadValue
from rltool.spaces.values import Reader, not_finite

T = TypeVar("T")


class BatchedEnv(ABC):
    """Several envs that step together and start a new episode as soon as one ends.

    After `reset`, `observation` is what to act on, `first` marks the rows where it opens an
    episode, `done` those whose episode the last step ended, and `scores` holds the rewards of the
    running episodes. They are NumPy arrays, or tensors on the env's own device where the env works
    in tensors. If `masked`, observations have one more array after the layout's leaves: the
    allowed actions, as bools of `[rows, sum(actions.counts)]`. If `critic_only`, the observation
    space is `Dict(policy=..., critic=...)`, and the policy must not see the second part.
    """

    observation: Observation
    first: Array
    done: Array
    scores: Array
    info: Any  # the env's latest, untouched
    device = "cpu"  # where the env keeps its tensors, if it has any
    critic_only = False
    _vectorization = "one process"
    _saved: Sequence[str] = ("observation", "first", "done", "scores", "_steps", "_episode_starts")

    def __init__(
        self,
        observation_space: gymnasium.Space[Any],
        action_space: gymnasium.Space[Any],
        num_envs: int,
        time_limit: int | None,
    ) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.observations = Layout.of(observation_space, "observation")
        self.actions = ActionCodec(Layout.of(action_space, "action"))
        self.num_envs, self.time_limit = num_envs, time_limit
        self._action_shape = (num_envs, self.actions.size)
        self._reader = Reader(self.observations)
        self._steps = 0
        self.snapshots = Snapshots(self._stateful)
        self.masked = self._has_signals = False
        self.detects_masks = True  # these three are for the owner to change, before `reset`
        self.clips_rewards = False
        self.step_timeout_s: float | None = None
        self._watched: dict[str, Watched] = {}
        self._lives: Lives | None = None
        self._masks: Masks | None = None
        self._entries: list[InfoEntry] = []

    @abstractmethod
    def _reset(self, seeds: list[int] | None) -> tuple[Observation, Mapping[str, Any]]:
        """The first observations, and the infos in a vector env's form."""

    @abstractmethod
    def _step(self, action: Array) -> RawStep: ...

    @abstractmethod
    def _copies(self) -> Sequence[Any]:
        """For each row, an object that is on the stack while that row is at work."""

    @abstractmethod
    def _stateful(self) -> Any:
        """The env or the list of copies that holds the state, or a NoSnapshot."""

    @abstractmethod
    def _use_mask_method(self) -> None:
        """Where the env has `action_masks()`, its answers come with the infos from now on."""

    @abstractmethod
    def attribute(self, name: str) -> Any:
        """That attribute or method of the user's first env, under any wrappers, or None."""

    @abstractmethod
    def render(self) -> Any:
        """The first copy's frame if the env's `render_mode` is rgb_array; else it draws itself."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def watch(self, name: str, shape: Sequence[int]) -> None:
        """From the next `reset` on, `Step.extras[name]` holds `info[name]` of each step."""
        self._watched[name] = Watched((name,), tuple(shape))

    def watch_lives(self, required: bool = True) -> None:
        """From the next `reset` on, a lost life sets `Step.terminated`, and the episode goes on."""
        self._lives = Lives(required)

    def supply_action_bounds(self, low: float, high: float) -> None:
        self.actions = self.actions.with_bounds(low, high)
        self.action_space = self.actions.layout.space()

    def reset(self, seed: int | None = None) -> Observation:
        rows = range(self.num_envs)
        self._steps = 0
        may_mask = self.detects_masks and not self.actions.continuous
        masks = Masks(self.actions, self.observations, self.critic_only) if may_mask else None
        if masks and not masks.in_observation:
            self._use_mask_method()
        seeds = None if seed is None else [derive_seed(seed, "env", row) for row in rows]
        with self.snapshots.around_reset(seed):
            self.observation, info = self._guarded(self._reset, seeds)
        self._check(self.observation)
        self._all = like(np.ones(self.num_envs, bool), self.observation[0])
        self._none = ~self._all
        self.first, self.done = self._all, self._none
        self.scores = copy_as(self._none, np.float64)
        self._episode_starts = [0] * self.num_envs
        self._start_signals(masks, info)
        return self.observation

    def step(self, action: Array) -> Step:
        """Takes a `[rows, size]` action in rltool's own form: in [-1, 1], or 0-based."""
        if not self._is_action(action):
            raise UsageError(
                f"A batched env takes one array of shape {self._action_shape}: for each copy, the "
                f"numbers of its action, in [-1, 1] or counted from 0. It got {action!r}."
            )
        self._steps += 1
        return self._settle(self._guarded(self._step, action))

    def snapshot(self) -> bytes | None:
        """All that `restore` needs to go on from here, or None; `why_no_snapshot` then says why."""
        try:
            envs = self.snapshots.save()
        except NoSnapshot:
            return None
        if not hasattr(self, "observation"):
            raise UsageError("Reset the env before taking a snapshot.")
        own = {name: getattr(self, name) for name in self._saved}
        return pickle.dumps((self._form(), own, self._lives and self._lives.counts, envs))

    @property
    def why_no_snapshot(self) -> str | None:
        """The end of a sentence, or None where a snapshot would work. It takes one to find out."""
        try:
            self.snapshots.save()
        except NoSnapshot as reason:
            return str(reason)
        return None

    def restore(self, data: bytes) -> bool:
        """Goes on from a snapshot of an env that was made alike. It unpickles: trust `data`.

        Where that would do harm, it logs why, leaves the env as it is and returns False.
        """
        form, own, lives, envs = pickle.loads(data)
        if not hasattr(self, "observation"):
            self.reset(seed=0)  # which finds the masks
        if form != self._form():
            raise UsageError(f"The snapshot is of {form}, and this env is {self._form()}.")
        if not self.snapshots.load(envs):
            return False
        vars(self).update(own)
        if self._lives:
            self._lives.counts = lives
        return True

    def _form(self) -> str:
        extras = (" with masks" if self.masked else "") + (" with lives" if self._lives else "")
        return f"{self.num_envs} x {self.observations}{extras} in {self._vectorization}"

    def _is_action(self, action: Any) -> bool:
        return getattr(action, "shape", None) == self._action_shape

    def _culprit(self, error: BaseException) -> str:
        return culprit(error, self._copies())

    def _wanted_keys(self) -> list[str]:
        """All that may be read from an info."""
        entries = filter(None, [*self._watched.values(), self._lives])
        may_mask = self.detects_masks and not self.actions.continuous
        return [key for entry in entries for key in entry.keys] + ([MASK_KEY] if may_mask else [])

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
        self._check(reached)
        if self.observation is not reached:
            self._check(self.observation)
        if not all_finite(reward):
            raise not_finite(reward, "the reward").at(self._when())

        valid, episodes = self._all, []
        self.first = self.done = self._none
        self.scores += reward
        if ended or idle:
            self.first = self.done = terminated | truncated
            for row, numbers in ended.items():
                length = self._steps - self._episode_starts[row]
                episodes.append(Episode(row, float(self.scores[row]), length, numbers))
            if idle:
                valid, self.first = copy_as(valid, bool), copy_as(self.done, bool)
            for row in idle:
                valid[row], self.first[row] = False, True
            for row in (*ended, *idle):
                self.scores[row], self._episode_starts[row] = 0, self._steps
        if self.clips_rewards:
            reward = reward.sign() if is_tensor(reward) else np.sign(reward)
        count = self.num_envs - len(idle)
        step = Step(reached, reward, terminated, truncated, valid, count, episodes, NOTHING)
        return self._with_signals(step, raw) if self._has_signals else step

    def _read(self, info: Mapping[str, Any]) -> dict[InfoEntry, Reading]:
        """Adapters call it before the env can write into what it gave."""
        return {entry: entry.read(info, self.num_envs) for entry in self._entries}

    def _start_signals(self, masks: Masks | None, info: Mapping[str, Any]) -> None:
        self._entries = list(self._watched.values())
        if self._lives:
            self._entries.append(self._lives)
            self._lives.start(self._lives.read(info, self.num_envs))
        self._masks = None
        if masks and (masks.in_observation or info.get(MASK_KEY) is not None):
            self._masks = masks
            if masks.in_observation:
                reading = masks.read_observation(self.observation)
            else:
                self._entries.append(masks)
                reading = masks.read(info, self.num_envs)
            allowed = masks.take(reading, (), self._when())
            self.observation = (*self.observation, like(allowed, self.scores))
        self.masked = self._masks is not None
        self._suspects_masks = masks is not None and not self.masked
        self._has_signals = self.masked or bool(self._entries) or self._suspects_masks

    def _warn_of_late_masks(self) -> None:
        """Looks at the first step only, so that the others pay nothing for it."""
        self._suspects_masks, self._has_signals = False, bool(self._entries)
        if MASK_KEY in by_key(self.info):
            logging.getLogger("rltool").warning(
                'The env gives info["action_mask"] from step but not from reset, so its masks are '
                "ignored. Return one from reset too."
            )

    def _with_signals(self, step: Step, raw: RawStep) -> Step:
        if self._suspects_masks:
            self._warn_of_late_masks()
        stepped, restarted = raw.stepped, raw.restarted
        ended, idle, when = list(raw.ended), raw.idle_rows, self._when()
        reached, terminated, extras = step.next_observation, step.terminated, {}
        for name, entry in self._watched.items():
            if entry not in stepped:
                raise UsageError(f"Call watch({name!r}, ...) before reset.")
            extras[name] = like(entry.take(stepped[entry], idle, when), self.scores)
            if not all_finite(extras[name]):
                raise not_finite(extras[name], f'info["{name}"]').at(when)
        if lives := self._lives:
            lost = lives.lost(stepped[lives], restarted.get(lives), ended, idle, when)
            terminated = terminated | like(lost, terminated)
        if self._masks:
            reached = self._append_masks(self._masks, raw, ended)
        return Step(reached, step.reward, terminated, *step[3:7], extras)

    def _append_masks(self, masks: Masks, raw: RawStep, ended: list[int]) -> Observation:
        """Completes `observation`, and returns the next observation."""
        observation, reached = raw.observation, raw.next_observation
        inside = masks.in_observation
        reading = masks.read_observation(reached) if inside else raw.stepped[masks]
        allowed = masks.take(reading, ended, self._when())
        self.observation = completed = (*reached, like(allowed, self.scores))
        if observation is not reached:
            fresh = masks.read_observation(observation) if inside else raw.restarted[masks]
            reading = Reading(allowed, {}).with_rows(fresh, ended)
            allowed = masks.take(reading, (), f"after the reset {self._when()}")
            self.observation = (*observation, like(allowed, self.scores))
        return completed

    def _when(self) -> str:
        return name_step(self._steps)
