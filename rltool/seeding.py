"""Independent random streams, all derived from a run's one seed."""

import random
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


def _sequence(seed: int, purpose: str, index: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), index))


def derive_seed(seed: int, purpose: str, index: int = 0) -> int:
    """The seed of item `index` of `purpose`. It has 31 bits, which every simulator accepts."""
    return int(_sequence(seed, purpose, index).generate_state(1)[0] >> 1)


def derive_generator(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng(_sequence(seed, purpose, 0))


def seed_global_streams(seed: int) -> None:
    """Seeds Python's and NumPy's, and torch's on the CPU if the process has imported torch."""
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


@contextmanager
def global_streams_seeded(seed: int) -> Iterator[None]:
    """Seeds Python's, NumPy's and torch's global streams, and puts them back afterwards.

    rltool draws nothing from them, but users' envs and torch's initializers do.
    """
    import torch

    python_state, numpy_state = random.getstate(), np.random.get_state()
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    outer_seed, has_cuda = torch.initial_seed(), torch.backends.cuda.is_built()
    with torch.random.fork_rng(devices=gpus):
        seed_global_streams(seed)
        if has_cuda:
            torch.cuda.manual_seed_all(seed)  # it waits for CUDA, which a simulator may yet start
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
            if has_cuda and not gpus:  # they had drawn nothing, so their state was their seed
                torch.cuda.manual_seed_all(outer_seed)


Draw = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]


class RandomBlocks:
    """Hands out random arrays of one shape, drawn many at a time to save calls."""

    _NUMBERS_PER_BLOCK = 16_384
    _used: int

    def __init__(self, generator: np.random.Generator, draw: Draw, shape: tuple[int, ...]) -> None:
        self._generator = generator
        self._draw = draw
        self._shape = (max(1, self._NUMBERS_PER_BLOCK // max(1, int(np.prod(shape)))), *shape)
        self._refill()

    def next(self) -> np.ndarray:
        if self._used == len(self._block):
            self._refill()
        self._used += 1
        return self._block[self._used - 1]

    def take(self, count: int) -> np.ndarray:
        """That many of `next`, stacked."""
        parts = []
        while count:
            if self._used == len(self._block):
                self._refill()
            parts.append(self._block[self._used : self._used + count])
            self._used, count = self._used + len(parts[-1]), count - len(parts[-1])
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _refill(self) -> None:
        # The state from before the draw is enough to draw the same block again on loading.
        self._state = self._generator.bit_generator.state
        self._block = self._draw(self._generator, self._shape).astype(np.float32, copy=False)
        self._used = 0

    def state_dict(self) -> dict[str, Any]:
        return {"generator": self._state, "used": self._used}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._generator.bit_generator.state = state["generator"]
        self._refill()
        self._used = state["used"]
