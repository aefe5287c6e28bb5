"""Named tensors of `[time, rows, ...]` in a ring: declaring, adding, reading and saving."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

from rltool.arrays import Array, to_numpy, to_numpy_together
from rltool.errors import UsageError, suggest
from rltool.memories.buffers import Format, flatten, take, uses_numpy, write
from rltool.memories.capacity import capacity, format_bytes
from rltool.storage.archives import read_archive, write_archive


class Ring:
    """Step `t` is in slot `t % memory_size`, and its env `row` is entry `slot * num_envs + row`.

    Buffers are allocated when first used, so that a size is judged with all tensors declared.
    """

    def __init__(self, memory_size: int, num_envs: int, device: str | torch.device) -> None:
        self.memory_size, self.num_envs, self.device = memory_size, num_envs, torch.device(device)
        self.steps = 0  # added since the last `clear`
        self._formats = {"valid": Format((), np.dtype(bool))}
        self._buffers: dict[str, Array] = {}
        self._entries: dict[str, Array] = {}  # the same buffers, flattened
        self._tensors: dict[str, Tensor] = {}  # the same entries, for compiled functions
        self._allocated = False
        self._names_in_order: list[str] = []
        self._all_valid = np.ones(num_envs, bool).tobytes()
        self._idle_in_slot: dict[int, int] = {}
        self._idle = 0
        self._uncounted_slots: set[int] = set()

    def create_tensor(
        self, name: str, shape: Sequence[int] = (), dtype: DTypeLike = np.float32
    ) -> None:
        """Declares one env's value at one step. Declaring it again keeps what it holds."""
        wanted, present = Format(tuple(shape), np.dtype(dtype)), self._formats.get(name)
        if wanted == present:
            return
        if present and self.steps:
            raise UsageError(f"The memory holds {name} as {present}, not {wanted}. Use a new one.")
        self._formats[name], self._allocated, self._names_in_order = wanted, False, []
        self._buffers.pop(name, None)

    def add(self, values: Mapping[str, Array]) -> None:
        """Copies in one step: a `[num_envs, ...]` array or tensor for each name.

        A row whose `valid` is False fills its slot, but is not counted or sampled. Such a row may
        only follow an episode's end.
        """
        if not self._allocated:
            self._allocate()
        slot, buffers = self.steps % self.memory_size, self._buffers
        direct = np.ndarray if type(buffers["valid"]) is np.ndarray else None
        if direct and type(values.get("reward")) is not direct:  # They may all be on a GPU.
            values = dict(zip(values, to_numpy_together([*values.values()]), strict=True))
        try:
            for name, value in values.items():
                if type(value) is direct and name in buffers:
                    buffers[name][slot] = value
                elif name in buffers:
                    write(buffers[name], slot, value)
                elif name != "first":  # which only a memory that stacks histories needs
                    raise self._undeclared(name)
        except UsageError:
            raise
        except (ValueError, RuntimeError) as error:
            shape = (self.num_envs, *self._formats[name].shape)
            raise UsageError(f"A step's {name} must be numbers of shape {shape}: {error}") from None

        if "valid" not in values:
            buffers["valid"][slot] = True
        self._advance(slot, values.get("valid"))

    def add_in_order(self, names: list[str], values: Sequence[Array]) -> None:
        """`add`, for a caller whose every step has the same form, with `valid` last."""
        if names != self._names_in_order or type(values[-1]) is not np.ndarray:
            self.add(dict(zip(names, values, strict=True)))
            self.buffers_in_order(names)
            return
        slot = self.steps % self.memory_size
        for buffer, value in zip(self._buffers_in_order, values):  # noqa: B905 (it takes longer)
            buffer[slot] = value
        if self._idle or value.tobytes() != self._all_valid:
            self._advance(slot, value)
        else:
            self.steps += 1

    def buffers_in_order(self, names: list[str]) -> list[np.ndarray] | None:
        """The arrays, where adding a valid step is no more than writing into them and counting it.

        It is the same list for as long as they are the memory's.
        """
        if names != self._names_in_order:
            if type(self).add is not Ring.add or not uses_numpy(self.device):
                return None
            self._require(*names)
            self._names_in_order = list(names)
            self._buffers_in_order = [self._buffers[name] for name in names]
        return self._buffers_in_order

    def _advance(self, slot: int, valid: Array | None) -> None:
        self.steps += 1
        if self._idle:
            self._idle -= self._idle_in_slot.pop(slot, 0)
        if valid is None or (type(valid) is np.ndarray and valid.tobytes() == self._all_valid):
            return
        self._uncounted_slots.add(slot)

    @property
    def idle(self) -> int:
        """How many entries hold no transition. They are counted late, since a GPU would wait."""
        if self._uncounted_slots:
            slots, self._uncounted_slots = np.array([*self._uncounted_slots]), set()
            counts = self.num_envs - to_numpy(take(self._buffers["valid"], slots).sum(1))
            self._idle_in_slot |= zip(
                slots[counts > 0].tolist(), counts[counts > 0].tolist(), strict=True
            )
            self._idle += int(counts.sum())
        return self._idle

    def mark_truncated(self) -> None:
        """Ends the running episodes at the latest step: what comes next is from elsewhere."""
        if self.steps:
            self._require("truncated")
            self._buffers["truncated"][(self.steps - 1) % self.memory_size] = True

    def clear(self) -> None:
        """Drops all steps. The tensors stay declared."""
        self.steps = 0
        self._count_idle()

    def grow(self, memory_size: int) -> None:
        """Makes room for at least this many steps, and keeps those that it holds."""
        if memory_size <= self.memory_size:
            return
        held = {name: self.latest(name, self.filled) for name in self._formats}
        self.memory_size, self.steps, self._buffers = memory_size, self.filled, {}
        self._fill(held)

    @property
    def filled(self) -> int:
        """How many steps of each env it holds."""
        return min(self.steps, self.memory_size)

    def __len__(self) -> int:
        """How many transitions it holds."""
        return min(self.steps, self.memory_size) * self.num_envs - self.idle

    def __getstate__(self) -> dict[str, Any]:
        """A copy's views must be of its own buffers."""
        views: dict[str, Any] = {"_entries": {}, "_tensors": {}, "_names_in_order": []}
        return vars(self) | views | {"_allocated": False}

    def __contains__(self, name: str) -> bool:
        return name in self._formats

    def __getitem__(self, name: str) -> Tensor:
        """A `[filled, num_envs, ...]` view: oldest first, until the ring wraps around."""
        self._require(name)
        return torch.as_tensor(self._buffers[name][: self.filled])

    def where_valid(self, steps: Tensor) -> Tensor:
        """Of a `[filled, num_envs, ...]` tensor, the entries that hold transitions."""
        return steps[self["valid"]] if self.idle else steps.flatten(0, 1)

    def read(self, name: str, entries: Array) -> Array:
        """A copy of those entries. With a flat tensor of them, a backend can capture the read."""
        if type(entries) is np.ndarray:
            return take(self._entries[name], entries)
        return self._tensors[name].index_select(0, entries)

    def latest(self, name: str, steps: int) -> Tensor:
        """A copy of the last `steps` steps, or of all if it holds fewer: oldest first."""
        self._require(name)
        return torch.as_tensor(take(self._entries[name], self._latest_entries(steps)))

    @property
    def nbytes(self) -> int:
        """Its size when full."""
        entry = sum(declared.nbytes for declared in self._formats.values())
        return self.memory_size * self.num_envs * entry

    def check_fits(self) -> None:
        """Refuses a memory that the machine could not hold once it is full."""
        available = capacity(self.device, self._allocated_bytes())
        if available is not None and self.nbytes > available:
            room = format_bytes(available)
            has = f"this machine has {room}"
            raise UsageError(
                f"The memory would take {format_bytes(self.nbytes)}, and "
                f"{has if self.device.type == 'cpu' else f'the GPU has {room} free'}.\n"
                f"{self._how_to_shrink(available / self.nbytes)}"
            )

    def _allocated_bytes(self) -> int:
        return sum(buffer.nbytes for buffer in self._buffers.values())

    def save(self, path: str | Path) -> None:
        """Writes its contents to a file, which `load` opens."""
        write_archive(Path(path).expanduser(), "memory", self.state_dict())

    def load(self, path: str | Path) -> None:
        """Replaces its contents with a saved memory's. With no tensors declared, it takes those."""
        # `check_fits` judges its size.
        self.load_state_dict(read_archive(Path(path).expanduser(), "memory", max_bytes=None))

    def state_dict(self) -> dict[str, Any]:
        return {
            "steps": self.steps,
            "layout": self._layout(),
            "tensors": {name: self[name] for name in self._formats},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._check_state(state)
        undo = dict(vars(self))
        try:
            self._adopt_formats(state)
            self.check_fits()
        except UsageError:
            vars(self).update(undo)
            raise
        self.steps = state["steps"]
        self._fill(state["tensors"])

    def _layout(self) -> dict[str, Any]:
        """What another memory must share to take over this one's contents."""
        return {"kind": "plain", "num_envs": self.num_envs}

    def _check_state(self, state: dict[str, Any]) -> None:
        if not {"steps", "layout", "tensors"} <= state.keys():
            raise UsageError("The saved memory is damaged: parts of it are missing.")
        for key, ours in self._layout().items():
            if (theirs := state["layout"].get(key)) != ours:
                raise misfit(key, theirs, ours)
        held = len(state["tensors"]["valid"])
        if held != min(state["steps"], self.memory_size):
            raise misfit("length", f"{held:,} steps of each env", f"{self.memory_size:,}")
        if len(self._formats) > 1:
            saved = {name: Format.of(tensor) for name, tensor in state["tensors"].items()}
            # An agent declares its masks only once it has met its env.
            later = ("action_mask", "next_action_mask") if not self.steps else ()
            for name in self._formats | {key: saved[key] for key in saved if key not in later}:
                if saved.get(name) != self._formats.get(name):
                    raise misfit(name, saved.get(name, "absent"), self._formats.get(name, "absent"))

    def _adopt_formats(self, state: dict[str, Any]) -> None:
        self._formats = {name: Format.of(tensor) for name, tensor in state["tensors"].items()}

    def _fill(self, tensors: Mapping[str, Tensor]) -> None:
        self._allocate()
        for name, tensor in tensors.items():
            write(self._buffers[name], slice(len(tensor)), tensor)
        self._count_idle()

    def _count_idle(self) -> None:
        self._idle, self._idle_in_slot, self._uncounted_slots = 0, {}, set()
        if self.steps:
            self._uncounted_slots = {*np.flatnonzero(~to_numpy(self["valid"]).all(1)).tolist()}

    def _allocate(self) -> None:
        self.check_fits()
        for name, declared in self._formats.items():
            if name not in self._buffers:
                self._buffers[name] = declared.zeros(self.memory_size, self.num_envs, self.device)
        self._entries = {name: flatten(self._buffers[name]) for name in self._formats}
        for name, entries in self._entries.items():
            # In the same object, so that a compiled function notices that its memory has moved.
            view = torch.as_tensor(entries)
            self._tensors.setdefault(name, view).data = view
        self._allocated, self._names_in_order = True, []

    def _require(self, *names: str) -> None:
        for name in names:
            if name not in self._formats:
                raise self._undeclared(name)
        if not self._allocated:
            self._allocate()

    def _latest_entries(self, steps: int) -> np.ndarray:
        start, rows = self.steps - min(steps, self.filled), self.num_envs
        entries = np.arange(start * rows, self.steps * rows) % (self.memory_size * rows)
        return entries.reshape(-1, rows)

    def _how_to_shrink(self, share: float) -> str:
        advice = f"Lower memory.memory_size from {self.memory_size:,} to well under "
        advice += f"{int(share * self.memory_size):,}; for a rollout, that is agent.learn_step."
        if any(len(declared.shape) > 1 for declared in self._formats.values()):
            advice += " Off-policy agents store a stack's images once each with memory=frames."
        return advice

    def _undeclared(self, name: str) -> UsageError:
        advice = f"Declare it with create_tensor. {suggest(name, self._formats)}"
        return UsageError(f"The memory has no tensor {name}. {advice}".strip())


def misfit(what: str, theirs: Any, ours: Any) -> UsageError:
    return UsageError(
        f"The saved memory does not fit this one: its {what} is {theirs}, and this one's is "
        f"{ours}.\nLoad it into a memory with the settings and the env that it was made with."
    )
