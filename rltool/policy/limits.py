"""Refuses a network that is too large, before its tensors are made."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from rltool.errors import UsageError
from rltool.storage.checkpoints import Checkpoint
from rltool.storage.states import arrays_in

MAX_UNSAVED_NUMBERS = 2**24  # in a space, and in a policy's tensors beyond those in the file
_LEAST_COST = 2**12  # of a tensor, so that countless tiny layers are refused too
_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn)


class NumberBudget(TorchFunctionMode):
    """A scope in which each new tensor is judged before it is made."""

    def __init__(self, numbers: int, refusal: str) -> None:
        super().__init__()
        self._left, self._refusal = numbers, refusal

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if function in _FACTORIES:
            shape = args[0] if args and isinstance(args[0], Sequence) else args
            self._left -= max(math.prod(shape), _LEAST_COST)
            if self._left < 0:
                raise UsageError(self._refusal)
        return function(*args, **(kwargs or {}))


class WithinLimits(NumberBudget):
    """Keeps a small file from someone else from declaring a policy that would fill the machine."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        saved = sum(array.numel() for _, array in arrays_in(checkpoint.state["policy"]))
        super().__init__(
            MAX_UNSAVED_NUMBERS + saved,
            f"{checkpoint.path} declares a policy with more than {MAX_UNSAVED_NUMBERS:,} numbers "
            "beyond those that it holds.\nIf you trust the file, add trust=true (in Python, "
            "trust=True).",
        )
        if _has_a_huge_space(checkpoint.description["policy"]):
            raise UsageError(self._refusal)


def _has_a_huge_space(node: Any) -> bool:
    if isinstance(node, dict):
        is_huge = math.prod(node.get("shape", ())) > MAX_UNSAVED_NUMBERS
        return is_huge or any(map(_has_a_huge_space, node.values()))
    return isinstance(node, list) and any(map(_has_a_huge_space, node))
