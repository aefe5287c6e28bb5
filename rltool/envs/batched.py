"""The form that every env takes inside rltool, whether it has one agent or a team."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

from rltool.arrays import Array, copy_as
from rltool.envs.faults import name_step
from rltool.envs.groups import Group, Place
from rltool.envs.infos import numbers_in
from rltool.envs.reductions import Reductions, checked_kinds
from rltool.envs.snapshots import NoSnapshot, Snapshots
from rltool.envs.tasks.attributes import set_attributes
from rltool.errors import UsageError
from rltool.metrics import Reduction
from rltool.seeding import derive_seed
from rltool.spaces import ActionCodec


class SavedEnv(NamedTuple):
    """What a snapshot holds. It is pickled as a plain tuple, so that this class can move."""

    form: str  # which tells whether another env was made alike
    attributes: dict[str, Any]  # of the batched env itself
    life_counts: Any
    copies: Any  # the state of the user's envs


class BatchedEnv(ABC):
    """Copies of an env that step together, and start a new episode as soon as one ends.

    Each agent has a row in every copy, and the rows of agents with equal spaces are a group.
    `observation`, `first`, `masked` and the action of `step` have an item for each of `groups`,
    except that an env of one agent has the item alone. `by_group` and `from_groups` hide that.

    After `reset`, `observation` is what to act on, and `first` marks the rows where it opens an
    episode. They are NumPy arrays, or tensors on the env's own device where the env works in
    tensors. If `masked`, observations have one more array after the layout's leaves: the allowed
    actions, as bools of `[rows, sum(actions.counts)]`.
    """

    is_team: ClassVar[bool]
    groups: list[Group]
    places: dict[Any, Place]  # by the agent's name
    observation: Any
    first: Any
    masked: Any
    done: Array  # for each copy, whether the last step ended its episode
    scores: Array  # for each copy, the rewards of its running episode, as a mean over its agents
    info: Any  # the env's latest, untouched
    device: Any = "cpu"  # where the env keeps its tensors, if it has any
    task: Any = None  # a `Task`, if the env was made with a curriculum or randomization
    takes_turns = False  # whether it is a team's env in which one agent moves at a time
    # An evaluation sets these for a game: the number of the episode that a reset begins in the
    # first copy, which settles the seats; and what shows the moves that are made inside a step.
    first_episode = 0
    show_moves: Callable[[], Any] | None = None
    _saved: Sequence[str] = ("observation", "first", "done", "_steps")
    _life_counts: Any = None

    def __init__(
        self, observation_space: Any, action_space: Any, num_envs: int, time_limit: int | None
    ) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.num_envs, self.time_limit = num_envs, time_limit
        self.detects_masks = True  # for the owner to change, before `reset`
        self.snapshots = Snapshots(self._stateful)
        self.reduced_metrics: dict[str, Reduction] = {}
        self.reductions: Reductions | None = None
        self._steps = 0

    # Stepping

    def reset(self, seed: int | None = None) -> Any:
        """Starts a new episode in every copy, and returns their first observations."""
        self._steps, copies = 0, range(self.num_envs)
        seeds = None if seed is None else [derive_seed(seed, "env", index) for index in copies]
        if self.reductions:
            self.reductions.restart()
        self._start_episodes(seed, seeds)
        return self.observation

    @abstractmethod
    def _start_episodes(self, seed: int | None, seeds: list[int] | None) -> None:
        """Resets each copy with its own of the `seeds`, which were derived from `seed`."""

    @abstractmethod
    def step(self, action: Any) -> Any:
        """Takes `[rows, size]` actions in rltool's own form: in [-1, 1], or 0-based.

        The result has `episodes`, `timesteps`, and in `groups` a `Step` for each group.
        """

    def _when(self) -> str:
        return name_step(self._steps)

    # Metrics

    def reduce_metrics(self, kinds: Mapping[str, Reduction]) -> None:
        """Before `reset`: those of `Episode.numbers` are to come from all steps of an episode."""
        self.reduced_metrics = kinds = checked_kinds(kinds)
        self.reductions = self._make_reductions(kinds) if kinds else None

    def _make_reductions(self, kinds: Mapping[str, Reduction]) -> Reductions:
        return Reductions(kinds, self.num_envs)

    @abstractmethod
    def step_infos(self) -> list[Mapping[Any, Any]]:
        """Each copy's `info` of the latest step, also where a reset has followed it."""

    def numbers_so_far(self, row: int) -> dict[str, float]:
        """What `Episode.numbers` would be if that copy's running episode had ended now."""
        numbers = self.latest_numbers(row)
        if self.reductions:
            self.reductions.apply(row, numbers)
        return numbers

    def latest_numbers(self, row: int) -> dict[str, float]:
        """Those in that copy's `info` of the latest step, none of them reduced."""
        return numbers_in(self.step_infos()[row])

    # Agents and their rows

    @abstractmethod
    def by_group(self, value: Any) -> Sequence[Any]:
        """An item for each group, from a value in this env's form, such as `observation`."""

    @abstractmethod
    def from_groups(self, items: Sequence[Any]) -> Any:
        """The inverse of `by_group`."""

    @abstractmethod
    def from_agents(self, items: dict[Any, Any]) -> Any:
        """The items by agent as users know them: a team's dict, or the sole agent's own."""

    @abstractmethod
    def use_actions(self, group: int, actions: ActionCodec) -> None:
        """From now on, that group's actions reach the env through this codec."""

    def as_given(self, observation: Any) -> Any:
        """A copy in the form of the user's own space, as a batch."""
        parts = self.by_group(observation)
        return self.from_agents(
            {
                name: self.groups[place.group].as_given(parts[place.group], place.rows)
                for name, place in self.places.items()
            }
        )

    def transition_of(self, step: Any) -> tuple[Any, ...]:
        """Next observation, reward, terminated, truncated and info, as the user's own arrays."""
        steps, places = step.groups, self.places.items()

        def copied(field: str) -> Any:
            arrays = [getattr(each, field) for each in steps]
            own = {name: copy_as(arrays[at.group][at.rows], None) for name, at in places}
            return self.from_agents(own)

        reached = self.as_given(self.from_groups([each.next_observation for each in steps]))
        return reached, copied("reward"), copied("terminated"), copied("truncated"), self.info

    # The user's envs

    @abstractmethod
    def attribute(self, name: str) -> Any:
        """That attribute or method of the user's first env, under any wrappers, or None."""

    def set_attributes(self, /, **values: Any) -> None:
        """Sets attributes of the user's env at once, under any wrappers and in every copy."""
        if self.task is not None:
            self.task.check_free(values)
        with self.snapshots.around_setting():
            self.for_each_copy(partial(set_attributes, values=values))

    def for_each_copy(self, function: Callable[[Any], Any]) -> list[Any]:
        """What it returns for each of the user's envs. It must pickle, to reach the workers."""
        return [function(each) for each in self._users_envs()]

    def _users_envs(self) -> Sequence[Any]:
        """The copies in this process, or else the one vector env."""
        raise UsageError("This simulator keeps its attributes out of rltool's reach.")

    @abstractmethod
    def render(self) -> Any:
        """The first copy's frame if the env's `render_mode` is rgb_array; else it draws itself."""

    @abstractmethod
    def close(self) -> None:
        """Closes every copy, and ends any worker processes."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    # Snapshots

    def snapshot(self) -> bytes | None:
        """All that `restore` needs to go on from here, or None; `why_no_snapshot` then says why."""
        try:
            copies = self.snapshots.save()
        except NoSnapshot:
            return None
        if not hasattr(self, "observation"):
            raise UsageError("Reset the env before taking a snapshot.")
        attributes = {name: getattr(self, name) for name in self._saved}
        if self.reductions:
            attributes["reductions"] = self.reductions.state_dict()
        return pickle.dumps(tuple(SavedEnv(self._form(), attributes, self._life_counts, copies)))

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
        try:
            fields = pickle.loads(data)
        except (ValueError, ImportError) as error:  # as where NumPy 1 meets NumPy 2's
            raise UsageError(
                f"The env's saved state cannot be read with these packages: {error}\n"
                "env.snapshots=false goes on without that state."
            ) from None
        if not hasattr(self, "observation"):
            self.reset(seed=0)  # which finds the masks
        saved = self._read_snapshot(fields)
        if saved.form != self._form():
            raise UsageError(f"The snapshot is of {saved.form}, and this env is {self._form()}.")
        running = saved.attributes.pop("reductions", None)
        if (running and running["kinds"]) != (self.reductions and self.reductions.kinds):
            raise UsageError("The snapshot is of an env with other env.metrics than this one's.")
        if not self.snapshots.load(saved.copies):
            return False
        vars(self).update(saved.attributes)
        self._life_counts = saved.life_counts
        if self.reductions:
            self.reductions.load_state_dict(running)
        return True

    def _read_snapshot(self, fields: tuple[Any, ...]) -> SavedEnv:
        return SavedEnv(*fields)

    @abstractmethod
    def _stateful(self) -> Any:
        """The env or the list of copies that holds the state, or a NoSnapshot."""

    @abstractmethod
    def _form(self) -> str:
        """Snapshots store this text and compare it, so it must not be reworded."""
