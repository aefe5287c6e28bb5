"""A GPU for machines without one: real values, a GPU's refusals, and a count of its waits.

A tensor is "on the GPU" if its storage, which is ordinary memory, is marked. One of torch's modes
answers Python's questions about devices, and another sees every operation, backward passes too.
Modes belong to a thread, so this serves one.
"""

import math
import sys
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves

from rltool.backends import cuda_graph
from rltool.backends.capturing import OperationObserver

_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_READING_BACK = {"_local_scalar_dense", "is_nonzero", "nonzero", "equal", "masked_select"}
_MIXED = "Expected all tensors to be on the same device"


class PretendGpu:
    """`kind` is cuda, or mps, which has no float64 and no copies in the background."""

    def __init__(self, kind="cuda"):
        self.device, self.free_bytes = torch.device(kind, 0), 2**33
        self.waits, self.transfers = [], 0  # Each wait is named by rltool's line that caused it.
        self._on_their_way = []
        self.is_at_work = self.is_moving = False

    @contextmanager
    def installed(self):
        with ExitStack() as stack:
            patch = stack.enter_context(pytest.MonkeyPatch.context())
            for module, answers in self._answers().items():
                for name, answer in answers.items():
                    patch.setattr(module, name, answer)
            stack.enter_context(_Operations(self))
            stack.enter_context(_Calls(self))
            yield self

    def _answers(self):
        name = str(self.device)
        pickling = (
            0,
            lambda storage: name if getattr(storage, "is_pretend", False) else None,
            lambda storage, place: _marked_storage(storage) if place == name else None,
        )
        answers = {
            torch.serialization: {
                "_package_registry": [pickling, *torch.serialization._package_registry]
            }
        }
        if self.device.type == "mps":
            return answers | {
                torch.backends.mps: {"is_available": lambda: True},
                torch.mps: {
                    "recommended_max_memory": lambda: self.free_bytes,
                    "current_allocated_memory": lambda: 0,
                },
            }
        return answers | {
            cuda_graph: {"capture": pretend_capture},
            torch.cuda: {
                "is_available": lambda: True,
                "device_count": lambda: 1,
                "mem_get_info": lambda device: (self.free_bytes, 2**34),
                "memory_reserved": lambda device: 0,
                "memory_allocated": lambda device: 0,
                "current_stream": lambda device: SimpleNamespace(synchronize=self.wait),
            },
        }

    @contextmanager
    def counting_waits(self):
        self.waits = []
        yield self.waits

    def wait(self):
        frame = sys._getframe()
        while frame.f_back and not _is_telling(frame.f_globals.get("__name__", "")):
            frame = frame.f_back
        self.waits.append(f"{frame.f_globals.get('__name__')}:{frame.f_lineno}")
        while self._on_their_way:
            np.copyto(*self._on_their_way.pop())

    def moved(self, tensor, to_gpu, dtype=None, non_blocking=False, copy=False):
        if is_on_gpu(tensor) == to_gpu:
            return tensor.to(dtype or tensor.dtype, copy=copy)
        self.transfers += 1
        with self.setting(is_moving=True):
            result = tensor.to(dtype or tensor.dtype, copy=True)
        is_pinned = getattr(tensor.untyped_storage(), "is_pretend_pinned", False)
        if not non_blocking or (to_gpu and not is_pinned):
            self.wait()
        elif not to_gpu:  # Until the next wait, what has arrived is anything.
            values = result.detach().numpy()
            self._on_their_way.append((values, values.copy()))
            values[...] = math.nan if values.dtype.kind == "f" else ~values
        return self.marked(result) if to_gpu else result

    def marked(self, tensor):
        if self.device.type == "mps" and tensor.dtype == torch.float64:
            raise TypeError("Cannot convert a MPS Tensor to float64")
        _marked_storage(tensor.untyped_storage())
        return tensor

    @contextmanager
    def setting(self, **flags):
        before = {name: getattr(self, name) for name in flags}
        vars(self).update(flags)
        try:
            yield
        finally:
            vars(self).update(before)


def is_on_gpu(value):
    if not isinstance(value, Tensor):
        return False
    with torch._C.DisableTorchFunction():
        return getattr(value.untyped_storage(), "is_pretend", False)


def _marked_storage(storage):
    storage.is_pretend = True
    return storage


def _is_telling(module):
    return module.startswith("rltool.") and module != "rltool.arrays"


def _names_gpu(device):
    return torch.device(device).type not in ("cpu", "meta")


class _Calls(TorchFunctionMode):
    """Python's side: where a tensor is, where it is to go, and what NumPy may see."""

    def __init__(self, gpu):
        super().__init__()
        self._gpu = gpu

    def __torch_function__(self, function, types, args=(), kwargs=None):
        gpu, kwargs, name = self._gpu, dict(kwargs or {}), getattr(function, "__name__", "")
        is_there = bool(args) and is_on_gpu(args[0])
        if name == "__get__" and is_there:
            answers = {"device": gpu.device, "is_cpu": False, f"is_{gpu.device.type}": True}
            if (asked := getattr(function.__self__, "__name__", "")) in answers:
                return answers[asked]
        if name in ("__get__", "__set__", "_parse_to", "device"):
            return function(*args, **kwargs)
        if function is Tensor.to and (result := self._to(*args, **kwargs)) is not None:
            return result
        if function in (Tensor.cpu, Tensor.cuda):
            return gpu.moved(args[0], function is Tensor.cuda)
        if function in (Tensor.numpy, Tensor.__array__) and is_there:
            if not kwargs.get("force"):
                raise TypeError(f"can't convert {gpu.device} device type tensor to numpy")
            return gpu.moved(args[0].detach(), False).numpy()
        if function is Tensor.__deepcopy__ and is_there:
            with gpu.setting(is_moving=True):
                return gpu.marked(function(*args, **kwargs))
        if kwargs.pop("pin_memory", False):
            result = function(*args, **kwargs)
            result.untyped_storage().is_pretend_pinned = True
            return result
        if (device := kwargs.get("device")) is not None and function in _FROM_DATA:
            del kwargs["device"]
            return gpu.moved(function(*args, **kwargs), _names_gpu(device))
        if is_there:
            self._check_python_values(function, args)
        if device is not None and _names_gpu(device):
            kwargs["device"], is_there = "cpu", True
        elif device is None:
            is_there = any(map(is_on_gpu, tree_leaves((args, kwargs))))
        else:
            with gpu.setting(is_moving=True):
                return function(*args, **kwargs)
        with gpu.setting(is_at_work=is_there):
            return function(*args, **kwargs)

    def _to(self, tensor, *args, copy=False, **kwargs):
        """None where it names no device."""
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        if device is None or device.type == "meta":
            return None
        to_gpu = _names_gpu(device) or (bool(args) and is_on_gpu(args[0]))
        return self._gpu.moved(tensor, to_gpu, dtype, non_blocking, copy)

    def _check_python_values(self, function, args):
        if function in (Tensor.tolist, Tensor.new_tensor):
            self._gpu.wait()
        elif function in (Tensor.__getitem__, Tensor.__setitem__):
            parts = args[1] if isinstance(args[1], tuple) else (args[1],)
            is_mask = any(getattr(part, "dtype", None) == torch.bool for part in parts)
            is_number = len(args) > 2 and not isinstance(args[2], Tensor)
            if any(isinstance(part, list | np.ndarray) for part in parts):
                self._gpu.wait()  # The index is copied over.
            elif is_mask != is_number and any(isinstance(part, Tensor) for part in parts):
                self._gpu.wait()  # The mask is counted, or the number is copied over.
        elif any(isinstance(each, np.ndarray) and each.ndim for each in args):
            raise TypeError(f"{function.__name__} got a NumPy array beside a tensor on a GPU")


_FROM_DATA = (torch.as_tensor, torch.tensor)


class _Operations(OperationObserver):
    """The device's side: operands must all be in one place, and results are where they are."""

    def __init__(self, gpu):
        super().__init__()
        self._gpu = gpu

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        gpu, kwargs, name = self._gpu, kwargs or {}, operation.overloadpacket.__name__
        if gpu.is_moving or name == "set_":
            return operation(*args, **kwargs)
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        places = list(map(is_on_gpu, tensors))
        if any(places):
            self._check(name, tensors, places)
        result = operation(*args, **kwargs)
        is_made_there = gpu.is_at_work and (not tensors or name == "lift_fresh")
        if name != "copy_" and (any(places) or is_made_there):
            for each in tree_leaves(result):
                if isinstance(each, Tensor):
                    gpu.marked(each)
        return result

    def _check(self, name, tensors, places):
        strays = [each for each, is_there in zip(tensors, places, strict=True) if not is_there]
        if name == "copy_" or (name in _INDEXING and places[0]):
            if any(each.ndim for each in strays) or not places[0]:
                self._gpu.transfers += 1
                self._gpu.wait()
        elif any(each.ndim for each in strays) or (name.endswith("_") and not places[0]):
            raise RuntimeError(f"{_MIXED}, in {name}")
        elif name in _READING_BACK:
            self._gpu.wait()


def pretend_capture(call, device):
    """Stands for `cuda_graph.capture`."""
    with _Graph() as graph:
        outputs = call()
    return graph.replay, outputs


class _Graph(OperationObserver):
    """Like a CUDA graph, it knows only operations and their memory: Python's part is frozen."""

    def __init__(self):
        super().__init__()
        self._calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        if not operation.is_view and torch.Tag.inplace_view not in operation.tags:
            with _disable_current_modes():
                self._calls.append((operation, _frozen(args), kwargs or {}, _frozen(result)))
        return result

    def replay(self):
        with _disable_current_modes(), torch._C.DisableTorchFunction():
            for operation, args, kwargs, result in self._calls:
                fresh = operation(*args, **kwargs)
                for old, new in zip(tree_leaves(result), tree_leaves(fresh), strict=True):
                    if old is not None:
                        assert old.shape == new.shape
                        old.copy_(new)


def _frozen(value):
    if isinstance(value, list | tuple):
        return type(value)(map(_frozen, value))
    if not isinstance(value, Tensor):
        return value
    place = value.untyped_storage(), value.storage_offset(), value.shape, value.stride()
    return torch.empty(0, dtype=value.dtype).set_(*place)
