"""The few operations that NumPy arrays and torch tensors spell differently.

Envs on the CPU work in NumPy, where a call costs a fraction of torch's; a batched simulator keeps
its tensors on its device. The code in between takes either. Torch is imported only once a tensor
has appeared, so env workers and config checks start without it.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

Array: TypeAlias = Any  # an np.ndarray or a torch.Tensor
Observation: TypeAlias = tuple[Array, ...]  # one [rows, ...] array for each leaf of the space


def is_tensor(value: Any) -> bool:
    return hasattr(value, "data_ptr")


def to_numpy(array: Any) -> np.ndarray:
    return array.detach().cpu().numpy() if is_tensor(array) else np.asarray(array)


def torch_dtype(dtype: DTypeLike) -> Any:
    import torch

    return getattr(torch, np.dtype(dtype).name)


def like(array: Array, reference: Array) -> Array:
    """`array` as the kind of `reference`, on its device, with its own dtype."""
    if type(reference) is np.ndarray or not is_tensor(reference):
        return array if type(array) is np.ndarray else to_numpy(array)
    import torch

    return torch.as_tensor(array, device=reference.device)


def copy_as(array: Any, dtype: DTypeLike | None) -> Array:
    """A copy that nobody else writes to. None keeps the dtype."""
    if type(array) is not np.ndarray and is_tensor(array):
        return array.detach().to(array.dtype if dtype is None else torch_dtype(dtype), copy=True)
    return np.array(array, dtype)


def stack(arrays: list[Array]) -> Array:
    if not is_tensor(arrays[0]):
        return np.array(arrays)
    import torch

    return torch.stack(arrays)


def true_rows(mask: Array) -> list[int]:
    return (mask.nonzero()[:, 0] if is_tensor(mask) else mask.nonzero()[0]).tolist()


def all_finite(array: Array) -> bool:
    # One sum is much quicker than a mask and a reduction, which only overflow makes necessary.
    if type(array) is not np.ndarray:
        return math.isfinite(array.detach().sum()) or bool(array.isfinite().all())
    total = sum(array.ravel().tolist()) if array.size <= 64 else np.vdot(array, array)
    return math.isfinite(total) or bool(np.isfinite(array).all())
