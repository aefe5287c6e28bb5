"""Backends make functions of tensors fast. They know nothing of reinforcement learning."""

import torch

from rltool.backends.base import Backend, CompiledFunction
from rltool.backends.cuda_graph import CudaGraphBackend
from rltool.backends.eager import EagerBackend
from rltool.errors import UsageError, suggest

__all__ = ["Backend", "CompiledFunction", "Step", "make_backend"]

Step = CompiledFunction  # its name in the first release

BACKENDS = ("auto", "eager", "native", "cuda_graph")


def make_backend(name: str, device: torch.device, obstacle: str | None = None) -> Backend:
    """The backend of that name. `obstacle` says why the caller's functions cannot be captured."""
    if name not in BACKENDS:
        raise UsageError(f"There is no backend '{name}'. {suggest(name, BACKENDS)}")
    if name == "eager":
        return EagerBackend(device, "as asked")
    if name == "cuda_graph":
        if obstacle or device.type != "cuda":
            cause = obstacle or f"the device is {device}, and it needs a GPU"
            raise UsageError(f"backend=cuda_graph cannot run: {cause}. Use backend=auto or eager.")
        return CudaGraphBackend(device)
    if obstacle is None and device.type != "cpu":
        obstacle = f"the device is {device}, and native kernels run on the CPU"
    if name == "native" and obstacle is not None:
        raise UsageError(f"backend=native cannot run: {obstacle}. Use backend=auto or eager.")
    if obstacle is not None:
        return EagerBackend(device, obstacle)
    # Imported late, so that eager runs do not load LLVM.
    from rltool.backends.native.backend import NativeBackend

    strict = name == "native"
    return NativeBackend("as asked" if strict else "compiled kernels", strict)
