"""Rewrites an ONNX model for an opset below 18, which is the lowest that torch writes.

ONNX's own converter gives up at Split and LayerNormalization, and torch then keeps opset 18.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from rltool.errors import UsageError


def lower_opset(model: onnx.ModelProto, opset: int) -> None:
    graph = model.graph
    constants = {each.name: each for each in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            constants[node.output[0]] = node.attribute[0].t
    nodes = [new for node in graph.node for new in _lowered(node, opset, constants)]
    for node in nodes:
        _check_exists(node, opset)
    del graph.node[:]
    graph.node.extend(nodes)
    next(each for each in model.opset_import if not each.domain).version = opset
    # A runtime of that age refuses a later file format too.
    model.ir_version = helper.find_min_ir_version_for([helper.make_opsetid("", opset)])


def _lowered(node: onnx.NodeProto, opset: int, constants: dict[str, Any]) -> list[onnx.NodeProto]:
    kind, inputs = node.op_type, [*node.input]
    if onnx.defs.get_schema(kind, 18).since_version <= opset:
        return [node]
    options = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    if kind == "LayerNormalization":
        return [*_layer_norm(node, options.get("axis", -1), options.get("epsilon", 1e-5))]
    if kind == "Split":  # without sizes, the parts are equal
        options.pop("num_outputs", None)
    elif kind.startswith("Reduce") and not options.pop("noop_with_empty_axes", 0):
        if len(inputs) > 1 and inputs[1] in constants:
            options["axes"] = numpy_helper.to_array(constants[inputs.pop()]).ravel().tolist()
    elif kind.startswith("Scatter") and options.get("reduction") == b"none":
        del options["reduction"]
    return [helper.make_node(kind, inputs, node.output, node.name, **options)]


def _layer_norm(node: onnx.NodeProto, axis: int, epsilon: float) -> Iterator[onnx.NodeProto]:
    x, scale, *bias = filter(None, node.input)
    y, axes = node.output[0], [*range(axis, 0)]  # torch counts the axis from the end
    tiny = numpy_helper.from_array(np.array(epsilon, np.float32))
    yield helper.make_node("Constant", [], [f"{y}/epsilon"], value=tiny)
    yield helper.make_node("ReduceMean", [x], [f"{y}/mean"], axes=axes)
    yield helper.make_node("Sub", [x, f"{y}/mean"], [f"{y}/centred"])
    yield helper.make_node("Mul", [f"{y}/centred"] * 2, [f"{y}/squares"])
    yield helper.make_node("ReduceMean", [f"{y}/squares"], [f"{y}/variance"], axes=axes)
    yield helper.make_node("Add", [f"{y}/variance", f"{y}/epsilon"], [f"{y}/padded"])
    yield helper.make_node("Sqrt", [f"{y}/padded"], [f"{y}/deviation"])
    yield helper.make_node("Div", [f"{y}/centred", f"{y}/deviation"], [f"{y}/unit"])
    yield helper.make_node("Mul", [f"{y}/unit", scale], [f"{y}/scaled" if bias else y])
    if bias:
        yield helper.make_node("Add", [f"{y}/scaled", *bias], [y])


def _check_exists(node: onnx.NodeProto, opset: int) -> None:
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": opset}
    try:
        onnx.checker.check_node(node, context)
    except onnx.checker.ValidationError:
        raise UsageError(
            f"This policy needs a {node.op_type} operation that opset {opset} lacks. "
            "Leave opset= out."
        ) from None
