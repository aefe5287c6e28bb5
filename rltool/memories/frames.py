"""A memory that stores each frame once, and stacks histories when it is sampled."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

from rltool.arrays import Array, to_numpy_together
from rltool.errors import UsageError
from rltool.memories.buffers import Format
from rltool.memories.draw import Draw
from rltool.memories.frame_store import FrameStore
from rltool.memories.priorities import Priorities
from rltool.memories.random import RandomMemory, Recency
from rltool.memories.ring import misfit
from rltool.settings import Count, checked

_FRAMES = ("observation", "next_observation")


class FrameMemory(RandomMemory):
    """Holds the last `max_size` transitions over all envs, with observations as single frames.

    Samples have the last `history_len` frames on a last axis: newest last, and zeros before the
    episode's start. Without a `dtype` it takes that of the observations, once they are declared.
    """

    @checked
    def __init__(
        self,
        max_size: Count,
        state_shape: Sequence[Count],
        history_len: Count,
        dtype: Any = None,
        *,
        num_envs: Count = 1,
        device: str | torch.device = "cpu",
        n_step: Count = 1,
        priorities: Priorities | bool | None = None,
        recency: Recency = 0.0,
    ) -> None:
        if max_size < num_envs:
            raise UsageError(
                f"memory.max_size counts transitions over all envs, so it must be at least "
                f"{num_envs}, not {max_size}."
            )
        super().__init__(
            max_size // num_envs, num_envs, device, n_step, priorities, recency=recency
        )
        self.max_size, self.state_shape, self.history_len = (
            max_size,
            tuple(state_shape),
            history_len,
        )
        self.dtype = None if dtype is None else _numeric_dtype(dtype)
        self._frame_store: FrameStore | None = None

    def create_tensor(
        self, name: str, shape: Sequence[int] = (), dtype: DTypeLike = np.float32
    ) -> None:
        if name.startswith("observation["):
            raise UsageError(
                f"memory=frames takes an observation that is one array, and this has parts: {name}."
                "\nUse memory=random, or pick one part with a wrapper (env.wrappers)."
            )
        if name not in _FRAMES:
            super().create_tensor(name, shape, dtype)
        elif tuple(shape) != self.state_shape:
            raise UsageError(
                f"The memory's state_shape is {self.state_shape}, and observations have shape "
                f"{tuple(shape)}. Make it with the shape of one observation, without the history."
            )
        elif self.dtype is None:
            self.dtype = np.dtype(dtype)

    def add(self, values: Mapping[str, Array]) -> None:
        """Takes single frames. `first` marks the rows whose history starts anew.

        Without it, those are the rows whose previous step ended an episode.
        """
        store, step, others = self._store(), self.steps, dict(values)
        frames = [self._checked_frames(name, others.pop(name, None)) for name in _FRAMES]
        self._require("terminated", "truncated")
        first = np.ones(self.num_envs, bool)
        if step:
            slot, buffers = (step - 1) % self.memory_size, self._buffers
            flags = buffers["terminated"][slot] | buffers["truncated"][slot], buffers["valid"][slot]
            ended, valid, given = to_numpy_together([*flags, values.get("first")])
            first[:] = ended | ~valid if given is None else given
            store.set_aside(step - 1, (ended | first) & valid)
        super().add(others)
        store.add(step, frames[0], frames[1], first)

    def clear(self) -> None:
        super().clear()
        self._frame_store = None

    def grow(self, memory_size: int) -> None:
        if memory_size > self.memory_size:
            raise UsageError("A FrameMemory cannot grow. Make it with a larger max_size.")

    def __getitem__(self, name: str) -> Tensor:
        """Observations are copies, of single frames."""
        if name not in _FRAMES:
            return super().__getitem__(name)
        entries = np.arange(self.filled * self.num_envs).reshape(-1, self.num_envs)
        return torch.as_tensor(self._histories(name, entries, 1)[..., 0])

    def latest(self, name: str, steps: int) -> Tensor:
        if name not in _FRAMES:
            return super().latest(name, steps)
        return torch.as_tensor(self._histories(name, self._latest_entries(steps), 1)[..., 0])

    @property
    def nbytes(self) -> int:
        """Its size when full, but for each episode's last frame. An open dtype counts as bytes."""
        frame = Format(self.state_shape, self.dtype or np.dtype(np.uint8))
        frames = FrameStore.nbytes(self.memory_size, self.num_envs, self.history_len, frame)
        return super().nbytes + frames

    def state_dict(self) -> dict[str, Any]:
        frames = None if self.dtype is None else self._store().state_dict(self.steps)
        return super().state_dict() | {"frames": frames}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if state["frames"] is not None:
            self._store().load_state_dict(state["frames"])

    def _allocated_bytes(self) -> int:
        frames = self.nbytes - super().nbytes if self._frame_store else 0
        return super()._allocated_bytes() + frames

    def _layout(self) -> dict[str, Any]:
        ours = {"state_shape": list(self.state_shape), "history_len": self.history_len}
        return super()._layout() | {"kind": "frames"} | ours

    def _adopt_formats(self, state: dict[str, Any]) -> None:
        super()._adopt_formats(state)
        if state["frames"] is not None:
            saved = Format.of(state["frames"]["ring"]).dtype
            if self.dtype is not None and self.dtype != saved:
                raise misfit("dtype", saved, self.dtype)
            self.dtype = saved

    def _draw(
        self, count: int, batch_size: int, generator: np.random.Generator, gamma: float
    ) -> Draw:
        draw = super()._draw(count, batch_size, generator, gamma)
        start = np.asarray(draw.entries)
        last = start if draw.last_entries is None else draw.last_entries
        return draw.with_columns(
            observation=self._histories("observation", start, self.history_len),
            next_observation=self._histories("next_observation", last, self.history_len),
        )

    def _histories(self, name: str, entries: np.ndarray, length: int) -> Array:
        slot, row = np.divmod(entries, self.num_envs)
        newest = self.steps - 1
        step = newest - (newest - slot) % self.memory_size
        return self._store().histories(step, row, length, reached=name == "next_observation")

    def _store(self) -> FrameStore:
        if self._frame_store is None:
            if self.dtype is None:
                raise self._undeclared("observation")
            self.check_fits()
            frame = Format(self.state_shape, self.dtype)
            self._frame_store = FrameStore(
                self.memory_size, self.num_envs, self.history_len, frame, self.device
            )
        return self._frame_store

    def _checked_frames(self, name: str, frames: Array) -> Array:
        if (found := np.shape(frames)) != (shape := (self.num_envs, *self.state_shape)):
            raise UsageError(
                f"A step's {name} must be one frame for each env, of shape {shape}, not "
                f"{'missing' if frames is None else tuple(found)}."
            )
        return frames

    def _extent(self) -> str:
        return f"{self.max_size:,} transitions, histories of {self.history_len}"

    def _how_to_shrink(self, share: float) -> str:
        fitting = int(share * self.max_size)
        return f"Lower memory.max_size from {self.max_size:,} to well under {fitting:,}."


def _numeric_dtype(given: Any) -> np.dtype:
    try:
        dtype = np.dtype(str(given).removeprefix("torch.") if type(given) is torch.dtype else given)
        if dtype.kind in "biuf":
            return dtype
    except TypeError:
        pass
    raise UsageError(f"memory.dtype must be a type of number, such as uint8, not {given!r}.")
