"""How many threads a compiled function may use. Its results do not depend on that."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_chosen: list[int] = []


def usable_cores() -> int:
    """As many as PyTorch has threads, within this process's affinity and its container's quota."""
    from joblib import cpu_count

    # Unless it is set, torchrun sets this to 1, and leaves each rank to find its share.
    if os.environ.get("OMP_NUM_THREADS") == "1" and "TORCHELASTIC_RUN_ID" in os.environ:
        ranks = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
        return max(1, int(cpu_count(only_physical_cores=True)) // ranks)
    return min(torch.get_num_threads(), int(cpu_count()))


def kernel_threads() -> int:
    return _chosen[-1] if _chosen else usable_cores()


@contextmanager
def using_kernel_threads(count: int) -> Iterator[None]:
    """For a run that holds PyTorch to one thread, because its sums do depend on their number."""
    _chosen.append(count)
    try:
        yield
    finally:
        _chosen.pop()
