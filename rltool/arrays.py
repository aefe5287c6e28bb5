"""The few operations that NumPy arrays and torch tensors spell differently.

Envs on the CPU work in NumPy, where a call costs a fraction of torch's; a batched simulator keeps
its tensors on its device. The code in between takes either. Torch is imported only once a tensor
has appeared, so env workers and config checks start without it.
"""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

Array: TypeAlias = Any  # an np.ndarray or a torch.Tensor
Observation: TypeAlias = tuple[Array, ...]  # one [rows, ...] array for each leaf of the space

_LARGEST_STAGED = 2**24  # bytes; torch never gives page-locked memory back


def is_tensor(value: Any) -> bool:
    return hasattr(value, "data_ptr")


def to_numpy(array: Any) -> np.ndarray:
    return array.detach().cpu().numpy() if is_tensor(array) else np.asarray(array)


def to_numpy_together(values: Sequence[Any]) -> list[Any]:
    """With each tensor as an array, at the cost of one wait for a CUDA device however many."""
    devices, copies = set(), []
    for value in values:
        if is_tensor(value):
            value = value.detach().float() if "bfloat" in str(value.dtype) else value.detach()
            if value.is_cuda:
                devices.add(value.device)
            value = value.to("cpu", non_blocking=value.is_cuda)
        copies.append(value)
    for device in devices:
        import torch

        torch.cuda.current_stream(device).synchronize()
    return [each.numpy() if is_tensor(each) else each for each in copies]


def to_device(array: Array, device: Any, dtype: Any = None) -> Array:
    """A tensor there, with torch's `dtype` if given. A copy to a CUDA device is not waited for."""
    import torch

    tensor = torch.as_tensor(array)
    dtype = dtype or tensor.dtype
    if device.type != "cuda" or not tensor.is_cpu or tensor.nbytes > _LARGEST_STAGED:
        return tensor.to(dtype).to(device)
    # Only from page-locked memory does a copy run in the background.
    staged = torch.empty(tensor.shape, dtype=dtype, pin_memory=True)
    return staged.copy_(tensor).to(device, non_blocking=True)


def torch_dtype(dtype: DTypeLike) -> Any:
    import torch

    return getattr(torch, np.dtype(dtype).name)


def like(array: Array, reference: Array) -> Array:
    """`array` as the kind of `reference`, on its device, with its own dtype."""
    if type(reference) is np.ndarray or not is_tensor(reference):
        return array if type(array) is np.ndarray else to_numpy(array)
    return to_device(array, reference.device)


def index_for(rows: Sequence[int], array: Array) -> Array:
    """Picks those rows of the array. A list would, too, but it makes a GPU wait."""
    return like(np.array(rows, np.int64), array)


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
