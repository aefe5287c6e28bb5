"""Replays a function as a CUDA graph: one launch in place of hundreds."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from rltool.backends.base import Backend, Function, Outputs, names_of, packed, values_of
from rltool.backends.capturing import Addresses, CaptureError, garbage_collector_paused, name_of
from rltool.backends.eager import EagerStep
from rltool.backends.trial_call import try_call
from rltool.errors import UsageError

_WARM_UPS = 3  # in which cuBLAS and cuDNN make their handles and choose their algorithms

_capturing = threading.Lock()  # beginning a capture synchronizes the GPU, which breaks any other

Replay = Callable[[], None]


class CudaGraphBackend(Backend):
    name = "cuda_graph"
    reason = "as asked"

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def compile_flat(self, function: Function) -> EagerStep:
        return EagerStep(Graphs(function), self._device)


class Graphs:
    """A function of tensors on the device, with a graph for each form of its arguments."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._graphs: dict[tuple[Any, ...], _Graph] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy captures afresh, since graphs hold the addresses of the original's state.
        return Graphs, (self._function,)

    def __call__(self, *tensors: Tensor) -> Outputs:
        key = tuple((tensor.shape, tensor.dtype) for tensor in tensors)
        graph = self._graphs.get(key)
        if graph is None or graph.addresses.have_moved():
            try:
                with _capturing:
                    graph = self._graphs[key] = _Graph(self._function, tensors)
            except CaptureError as error:
                raise UsageError(
                    f"backend=cuda_graph cannot run: {name_of(self._function)} {error}. Use "
                    "backend=auto or eager."
                ) from None
        return graph.run_on(tensors)


class _Graph:
    def __init__(self, function: Function, tensors: Sequence[Tensor]) -> None:
        self._arguments = [x.clone(memory_format=torch.contiguous_format) for x in tensors]
        state, snapshot = try_call(function, self._arguments)
        device = (self._arguments or state)[0].device
        if any(each.device != device for each in snapshot.live):
            raise CaptureError(f"changes a tensor that is not on {device}")
        self.addresses = Addresses(state)
        try:
            call = partial(_detached_call, function, self._arguments)
            self._replay, self._outputs = capture(call, device)
        finally:
            snapshot.restore()

    def run_on(self, tensors: Sequence[Tensor]) -> Outputs:
        for argument, tensor in zip(self._arguments, tensors, strict=True):
            argument.copy_(tensor)
        self._replay()
        return self._outputs


def _detached_call(function: Function, arguments: Sequence[Tensor]) -> Outputs:
    """No autograd graph outlives the call, to tie the next one to this one's stream."""
    outputs = function(*(argument.detach() for argument in arguments))
    return packed(names_of(outputs), [value.detach() for value in values_of(outputs)])


def capture(call: Callable[[], Outputs], device: torch.device) -> tuple[Replay, Outputs]:
    """All that needs a GPU. Each replay writes into the outputs."""
    with torch.cuda.device(device):
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UPS):
                call()
        try:
            # Other agents of a ParallelTrainer may be using the GPU meanwhile.
            with (
                garbage_collector_paused(),  # destroying an old graph would break this one
                torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"),
            ):
                outputs = call()
        except RuntimeError as error:
            raise CaptureError(f"fails in a capture ({str(error).splitlines()[0]})") from error
        finally:
            torch.cuda.current_stream().wait_stream(stream)
    return graph.replay, outputs
