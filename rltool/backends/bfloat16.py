"""PyTorch, with the convolutions and large products of learning in bfloat16.

Weights, sums of gradients and everything that is computed without gradients stay float32. So the
policy that acts, is evaluated and is exported is the same as under any other backend.
"""

import functools
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from rltool.backends.base import Function, Outputs
from rltool.backends.eager import EagerBackend, EagerStep
from rltool.errors import UsageError

LARGE_LAYER = 256 * 256  # weights; a smaller product gains less than converting costs
_CONVOLUTIONS = (functional.conv1d, functional.conv2d, functional.conv3d)
_INSTRUCTIONS = {"+avx512bf16", "+amx-bf16", "+bf16"}  # as LLVM names them, the last on ARM


def cpu_has_bfloat16() -> bool:
    from rltool.backends.native.machine import FEATURES  # which loads LLVM

    return not _INSTRUCTIONS.isdisjoint(FEATURES.split(","))


class Bfloat16Backend(EagerBackend):
    def __init__(self, asked: str, device: torch.device) -> None:
        if asked not in ("auto", "eager") or device.type != "cpu":
            choice = f"device={device}" if asked in ("auto", "eager") else f"backend={asked}"
            raise UsageError(
                f"precision=bfloat16 runs in PyTorch on the CPU, so {choice} cannot apply. "
                "Set backend=auto device=cpu, or leave precision out."
            )
        if not cpu_has_bfloat16():
            raise UsageError(
                "precision=bfloat16 needs a CPU with AVX-512 BF16, AMX or ARM's BF16. This one "
                "would only imitate it, slowly. Set precision=float32"
            )
        super().__init__(device, "for bfloat16")

    def compile_flat(self, function: Function) -> EagerStep:
        return super().compile_flat(functools.partial(_in_bfloat16, function))


def _in_bfloat16(function: Function, *arrays: Tensor) -> Outputs:
    with _Rounding():
        return function(*arrays)


class _Rounding(TorchFunctionMode):
    """Autocast would round every product, and hand the rounded results on to the losses."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        is_large = (
            function is functional.linear and len(args) > 1 and args[1].numel() >= LARGE_LAYER
        )
        if not (torch.is_grad_enabled() and (is_large or function in _CONVOLUTIONS)):
            return function(*args, **(kwargs or {}))
        with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
            return function(*args, **(kwargs or {})).float()
