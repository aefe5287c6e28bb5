"""Where a policy runs: fixed rules on the model and the hardware, never timings."""

import os
from typing import Any, Literal

import torch
from torch import nn

from rltool.backends import Backend, make_backend
from rltool.backends.bfloat16 import LARGE_LAYER, Bfloat16Backend
from rltool.errors import UsageError

Precision = Literal["float32", "bfloat16"]

# Below this many weights, launching GPU kernels or waking threads costs more than it saves.
_LARGE = 500_000


def is_large(policy: nn.Module) -> bool:
    """Whether it deserves several threads. On a small CNN they would only spin and wait."""
    return sum(parameter.numel() for parameter in policy.parameters()) > _LARGE


def choose_device(
    name: str | torch.device, policy: nn.Module, backend: str, precision: Precision = "float32"
) -> torch.device:
    if name == "auto":
        is_heavy = is_large(policy) or _has_convolutions(policy) or backend == "cuda_graph"
        is_heavy &= can_leave_cpu(backend, precision)
        name = "cuda" if is_heavy and torch.cuda.is_available() else "cpu"
    return parse_device(name)


def can_leave_cpu(backend: str, precision: str) -> bool:
    return backend != "native" and precision == "float32"


def parse_device(name: str | torch.device) -> torch.device:
    kind, _, index = str(name).lower().partition(":")
    if kind == "cpu" and not index:
        return torch.device("cpu")
    if kind == "mps" and index in ("", "0"):
        if not torch.backends.mps.is_available():
            raise UsageError("device=mps: this torch sees no GPU of Apple's. Use device=cpu.")
        return torch.device("mps", 0)
    if kind != "cuda" or not (index or "0").isdigit():
        raise UsageError(f"device must be auto, cpu, cuda, cuda:N or mps, not {name!r}.")
    number = int(index or os.environ.get("LOCAL_RANK", "0"))  # under torchrun, a GPU a rank
    if number >= (count := torch.cuda.device_count()):
        found = f"only {count}" if count else "no"
        raise UsageError(f"device={name}: this torch sees {found} CUDA device. Use device=cpu.")
    return torch.device("cuda", number)


def choose_backend(name: str, device: torch.device, *modules: Any) -> Backend:
    """For those networks. One that is yet to be built is given as its class."""
    return make_backend(name, device, next(filter(None, map(_obstacle, modules)), None))


def choose_bfloat16(name: str, device: torch.device, *modules: Any) -> Backend:
    """As `choose_backend`. A network that is yet to be built may turn out large."""
    built = [each for each in modules if isinstance(each, nn.Module)]
    layers = [part for each in built for part in each.modules() if isinstance(part, nn.Linear)]
    is_any_large = any(layer.weight.numel() >= LARGE_LAYER for layer in layers)
    if len(built) == len(modules) and not (is_any_large or any(map(_has_convolutions, built))):
        raise UsageError(
            f"precision=bfloat16 is for convolutions and layers of {LARGE_LAYER:,} weights or "
            "more, and this model has neither. Leave it out."
        )
    return Bfloat16Backend(name, device)


def _obstacle(module: Any) -> str | None:
    """Why the module should not be captured, if there is a reason."""
    if getattr(module, "capturable", False):
        return None
    kind = type(module) if isinstance(module, nn.Module) else module
    if not kind.__module__.startswith(("rltool.", "torch.nn.")):
        # Capture would freeze its Python-side state unseen.
        return f"{kind.__name__} is your own class, and does not set capturable = True"
    parts = module.children() if isinstance(module, nn.Module) else ()
    return next(filter(None, map(_obstacle, parts)), None)


def _has_convolutions(module: nn.Module) -> bool:
    return any(isinstance(part, nn.Conv1d | nn.Conv2d | nn.Conv3d) for part in module.modules())
