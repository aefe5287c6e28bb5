"""Writes a policy as one ONNX or torch.export file, which is kept only if it acts the same."""

import inspect
import io
import json
import logging
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from unittest import mock

import numpy as np
import torch
from torch.export import Dim, ExportedProgram

from rltool import __version__
from rltool.errors import UsageError
from rltool.policy.policy import Policy
from rltool.policy.shipping.export_check import Run, draw_inputs, largest_difference
from rltool.policy.shipping.standalone import Port, Standalone, as_arrays
from rltool.storage import write_atomically
from rltool.storage.extras import require_extra
from rltool.storage.outputs import MARK

_OPSET = 18  # the lowest that torch writes


@dataclass(frozen=True)
class Export:
    inputs: list[Port]
    outputs: list[Port]
    runtime: str  # what ran the file for the check
    largest_difference: float  # as a share of the action's range


def export_policy(
    policy: Policy,
    path: Path,
    facts: Mapping[str, Any],
    opset: int | None = None,
    inputs: Literal["float32", "space"] | None = None,
) -> Export:
    """`facts` join the spaces in the file's metadata. Any suffix but .pt2 stands for ONNX."""
    is_onnx = path.suffix.lower() != ".pt2"
    if is_onnx:
        for package in ("onnx", "onnxscript", "onnxruntime"):
            require_extra("export", package, "Exporting to ONNX")
    # Programs feed a plain export the space's dtypes. Whoever names an opset has a runtime in mind.
    module = Standalone(policy, (inputs or ("float32" if opset else "space")) == "float32")
    metadata = {
        "producer": f"{MARK} {__version__}",
        "observation_space": policy.observations.description,
        "action_space": policy.actions.layout.description,
        "inputs": [_describe(port) for port in module.inputs],
        "outputs": [_describe(port) for port in module.outputs],
        **facts,
    }
    texts = {key: json.dumps(value) for key, value in metadata.items()}
    with _quiet(), _failure_explained(is_onnx):
        program = _trace(module)
        if is_onnx:
            data = _as_onnx(program, module, texts, opset or _OPSET)
            run = _onnx_runner(data, module)
        else:
            data = _as_pt2(program, texts)
            run = _pt2_runner(data)
        difference = largest_difference(module, run)
    with write_atomically(path) as scratch:
        scratch.write_bytes(data)
    return Export(module.inputs, module.outputs, "onnxruntime" if is_onnx else "torch", difference)


def _describe(port: Port) -> dict[str, Any]:
    return {"name": port.name, "dtype": port.dtype.name, "shape": port.shape}


def _trace(module: Standalone) -> ExportedProgram:
    # An example batch of 1 would be taken for a constant.
    example = tuple(map(torch.from_numpy, draw_inputs(module, 2, np.random.default_rng(0))))
    shapes = (tuple({0: Dim.DYNAMIC} for _ in example),)
    with torch.no_grad(), _open_lengths(module):
        return torch.export.export(module, example, dynamic_shapes=shapes, strict=False)


@contextmanager
def _open_lengths(module: Standalone) -> Iterator[None]:
    """Lets networks say `len(batch)`. Python's own must return an int, which fixes the size."""

    def length(sized: Any) -> int:
        return sized.shape[0] if torch.is_tensor(sized) else len(sized)

    files = {inspect.getmodule(base) for part in module.modules() for base in type(part).__mro__}
    with ExitStack() as stack:
        for file in files:
            if file and not hasattr(file, "len"):
                stack.enter_context(mock.patch.object(file, "len", length, create=True))
        yield


def _as_onnx(
    program: ExportedProgram, module: Standalone, metadata: dict[str, str], opset: int
) -> bytes:
    from rltool.policy.shipping.opsets import lower_opset  # It imports onnx.

    exported = torch.onnx.export(
        program,
        input_names=[port.name for port in module.inputs],
        output_names=[port.name for port in module.outputs],
        opset_version=max(opset, _OPSET),
        dynamo=True,
        verbose=False,
    )
    assert exported is not None
    model = exported.model_proto
    _cast_bytes_first(model.graph, module.inputs)
    if opset < _OPSET:
        lower_opset(model, opset)
    # Where torch cannot convert a model, it only warns.
    if not any(not each.domain and each.version == opset for each in model.opset_import):
        raise UsageError(f"This torch cannot write opset {opset}. Leave opset= out.")
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    for part in (model.graph, *model.graph.node):
        del part.metadata_props[:]  # tracebacks, with the paths of this machine
    for key, text in metadata.items():
        model.metadata_props.add(key=key, value=text)
    return model.SerializeToString()


def _cast_bytes_first(graph: Any, ports: list[Port]) -> None:
    """TensorRT casts bytes only to floats. The traced graph also reads their shape."""
    from onnx import TensorProto, helper

    for port in (each for each in ports if each.dtype in (np.uint8, np.int8)):
        cast = f"{port.name}/float"
        for node in graph.node:
            node.input[:] = [cast if name == port.name else name for name in node.input]
        graph.node.insert(0, helper.make_node("Cast", [port.name], [cast], to=TensorProto.FLOAT))


def _onnx_runner(data: bytes, module: Standalone) -> Run:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1  # errors come as exceptions
    session = onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])
    names = [port.name for port in module.inputs]
    return lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))


def _as_pt2(program: ExportedProgram, metadata: dict[str, str]) -> bytes:
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it has the paths of this machine
    buffer = io.BytesIO()
    torch.export.save(program, buffer, extra_files=metadata)
    return buffer.getvalue()


def _pt2_runner(data: bytes) -> Run:
    loaded = torch.export.load(io.BytesIO(data)).module()
    return lambda inputs: as_arrays(loaded(*map(torch.tensor, inputs)))


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporters warn of their own internals, and print whole graphs when they fail."""
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)


@contextmanager
def _failure_explained(is_onnx: bool) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except Exception as error:  # the tracers, the converter and the runtime share no base class
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        reason = str(cause).strip().partition("\n")[0][:300]
        other = "A .pt2 file takes more operations than ONNX, and " if is_onnx else ""
        raise UsageError(
            f"Cannot export this policy: {type(cause).__name__}: {reason}\n"
            "A network must not branch on a tensor's values or pass them through NumPy. "
            f"{other}rltool.load_policy runs any network."
        ) from error
