"""One array of a nested space."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from rltool.errors import UsageError


@dataclass(frozen=True, eq=False)
class Leaf:
    """A Box, Discrete, MultiDiscrete or MultiBinary. Both bounds are inclusive."""

    path: tuple[str | int, ...]
    kind: Literal["Box", "Discrete", "MultiDiscrete", "MultiBinary"]
    shape: tuple[int, ...]
    dtype: np.dtype
    low: np.ndarray
    high: np.ndarray
    treatment: str = "numbers"  # how it reaches a network; see `rltool.spaces.treatment`

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_categorical(self) -> bool:
        return self.kind in ("Discrete", "MultiDiscrete")

    @property
    def counts(self) -> list[int]:
        """How many values each element of a categorical or binary leaf can take."""
        return (self.high.astype(np.int64) - self.low + 1).ravel().tolist()

    @property
    def is_grid(self) -> bool:
        """Whether it has an image's axes: a Box of [H, W, C] or [C, H, W], or of [H, W] bytes."""
        grey = len(self.shape) == 2 and self.dtype == np.uint8
        return self.kind == "Box" and (len(self.shape) == 3 or grey)

    @property
    def is_image(self) -> bool:
        return self.treatment in ("image", "plain_image")

    @cached_property
    def stored_dtype(self) -> np.dtype:
        """What rltool keeps an observation in: images stay bytes, and other amounts are float32."""
        if self.is_categorical:
            return np.dtype(np.int64)
        return self.dtype if self.dtype == np.uint8 else np.dtype(np.float32)

    def label(self, root: str) -> str:
        """The leaf as a user would index it: `obs["vel"]`."""
        return root + "".join(f'["{k}"]' if isinstance(k, str) else f"[{k}]" for k in self.path)

    def column_names(self, root: str) -> list[str]:
        """Such as `observation.stock[2]`. With the root first, no key can pass for a formula."""
        keys = "".join(f".{key}" if isinstance(key, str) else f"[{key}]" for key in self.path)
        indices = ("".join(f"[{each}]" for each in index) for index in np.ndindex(self.shape))
        return [root + keys + index for index in indices]

    def pick(self, value: Any) -> Any:
        """This leaf's part of an observation. By name: equal Dicts can differ in their order."""
        for key in self.path:
            try:
                value = value[key]
            except (KeyError, IndexError, TypeError):
                found = list(value) if isinstance(value, Mapping) else f"a {type(value).__name__}"
                raise UsageError(
                    f"{self.label('obs')} is missing from the observation: found {found}."
                ) from None
        return value

    def __str__(self) -> str:
        if self.is_categorical:
            counts = self.counts if self.shape else self.counts[0]
            start = f", start={self.low.tolist()}" if self.low.any() else ""
            return f"{self.kind}({counts}{start})"
        of_bytes = ["uint8"] * (self.dtype == np.uint8)  # the one dtype that a network tells apart
        return f"{self.kind}({', '.join([*map(str, self.shape), *of_bytes])})"
