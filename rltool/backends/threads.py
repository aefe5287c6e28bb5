"""How many threads a compiled function may use. Its results do not depend on that."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

_chosen: list[int] = []


def kernel_threads() -> int:
    """As many as PyTorch has, outside `using_kernel_threads`."""
    return _chosen[-1] if _chosen else torch.get_num_threads()


@contextmanager
def using_kernel_threads(count: int) -> Iterator[None]:
    """For a run that holds PyTorch to one thread, because its sums do depend on their number."""
    _chosen.append(count)
    try:
        yield
    finally:
        _chosen.pop()
