"""What other runtimes ask of an ONNX file."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from gymnasium import spaces
from torch import nn

from rltool import models
from rltool.errors import UsageError
from rltool.policy.shipping.export import export_policy
from rltool.policy.shipping.export_check import draw_inputs
from rltool.policy.shipping.standalone import Standalone
from tests.policy.cases import CASES, IMAGE, LOPSIDED, OFFSET, VECTOR, make_policy, open_onnx
from tests.policy.test_export import assert_file_acts_as

BYTES = onnx.TensorProto.UINT8, onnx.TensorProto.INT8


def assert_is_of_opset(path, opset):
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    assert [(each.domain, each.version) for each in model.opset_import] == [("", opset)]
    assert opset >= 18 or model.ir_version == 8


def normed_mixture():
    actions = spaces.Dict(a=OFFSET, b=LOPSIDED)
    model = {"_target_": "rltool.models.MLP", "norm": "layer", "activation": "leaky_relu"}
    observations = spaces.Tuple([VECTOR, spaces.MultiDiscrete([2, 3])])
    return make_policy(observations, actions, models.MixedHead, model, masked=True)


def test_opset_15(tmp_path):
    assert_file_acts_as(normed_mixture(), tmp_path / "p.onnx", opset=15)
    assert_is_of_opset(tmp_path / "p.onnx", 15)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "opset"), [*((name, 15) for name in CASES), *(("mixed", n) for n in (16, 17, 20, 23))]
)
def test_every_kind_of_policy_in_other_opsets(name, opset, tmp_path):
    assert_file_acts_as(CASES[name](), tmp_path / "p.onnx", opset=opset)
    assert_is_of_opset(tmp_path / "p.onnx", opset)


class WithSampling(nn.Linear):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)

    def forward(self, x):
        grid = super().forward(x).reshape(-1, 1, 1, 2).expand(-1, 1, 2, 2)
        return nn.functional.grid_sample(x[:, None, None], grid, align_corners=True).flatten(1)


@pytest.mark.slow
def test_an_operation_that_the_opset_lacks_is_named(tmp_path):
    policy = make_policy(VECTOR, LOPSIDED, models.DeterministicHead, WithSampling)
    with pytest.raises(UsageError, match="GridSample operation that opset 15 lacks"):
        export_policy(policy, tmp_path / "p.onnx", {}, opset=15)
    assert not [*tmp_path.iterdir()]


def byte_parts():
    observations = spaces.Dict(action_mask=spaces.MultiBinary(3), image=IMAGE, x=OFFSET)
    return make_policy(observations, OFFSET, models.QHead, models.CNN, masked=True)


@pytest.mark.parametrize(
    "make", [CASES["masked history"], pytest.param(byte_parts, marks=pytest.mark.slow)]
)
def test_bytes_only_enter_and_leave_through_a_cast(make, tmp_path):
    assert_file_acts_as(make(), tmp_path / "p.onnx", inputs="space")
    graph = onnx.shape_inference.infer_shapes(onnx.load(tmp_path / "p.onnx")).graph
    values = *graph.input, *graph.value_info, *graph.output
    in_bytes = {each.name for each in values if each.type.tensor_type.elem_type in BYTES}
    assert len(in_bytes) >= 2
    assert in_bytes <= {each.name for each in (*graph.input, *graph.output)}
    for node in graph.node:
        if in_bytes & {*node.input}:
            assert (node.op_type, node.attribute[0].i) == ("Cast", onnx.TensorProto.FLOAT)


@pytest.mark.parametrize(
    ("name", "of_the_space"),
    [
        ("masked history", "uint8 bool uint8 bool"),
        ("nested lstm", "int32 int64 int64 int8 float64 float32 bool"),
    ],
)
def test_only_flags_are_not_float32(name, of_the_space):
    def dtypes(takes_float32):
        return [port.dtype.name for port in Standalone(CASES[name](), takes_float32).inputs]

    assert dtypes(False) == of_the_space.split()
    assert dtypes(True) == [each if each == "bool" else "float32" for each in of_the_space.split()]


def test_whole_numbers_that_float32_would_confuse_are_refused(tmp_path):
    policy = make_policy(spaces.Discrete(3, start=2**24), OFFSET, models.QHead)
    with pytest.raises(UsageError, match="inputs=space"):
        export_policy(policy, tmp_path / "p.onnx", {}, inputs="float32")


@pytest.fixture(scope="module")
def web_script(tmp_path_factory):
    if not shutil.which("npm"):
        pytest.skip("needs Node and npm")
    folder = tmp_path_factory.mktemp("web")
    install = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", folder]
    subprocess.run([*install, "onnxruntime-web@1"], check=True)
    return shutil.copy(Path(__file__).with_name("in_browser_runtime.mjs"), folder)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "opset", "inputs"),
    [("mixed", None, "float32"), ("mixed", 15, "float32"), ("masked history", None, "space")],
)
def test_onnxruntime_web_gives_the_same_outputs(name, opset, inputs, web_script, tmp_path):
    policy, path = CASES[name](), tmp_path / "p.onnx"
    ports = export_policy(policy, path, {}, opset, inputs).inputs
    arrays = draw_inputs(Standalone(policy, inputs == "float32"), 5, np.random.default_rng(1))
    feeds = {port.name: array for port, array in zip(ports, arrays, strict=True)}
    sent = [
        {"name": key, "dtype": x.dtype.name, "values": x.ravel().tolist(), "shape": x.shape}
        for key, x in feeds.items()
    ]
    printed = subprocess.check_output(["node", web_script, path], input=json.dumps(sent), text=True)
    for found, expected in zip(json.loads(printed), open_onnx(path).run(None, feeds), strict=True):
        np.testing.assert_allclose(found, expected.ravel(), rtol=1e-4, atol=1e-4)
