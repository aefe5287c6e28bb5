import json
import os
import re
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.vector.utils import batch_space
from torch import nn

from rltool import load_policy, models
from rltool.errors import UsageError
from rltool.policy import TrainedPolicy
from rltool.policy.shipping import export
from rltool.policy.shipping.export import export_policy
from rltool.policy.shipping.standalone import as_arrays
from tests.agents import kit
from tests.policy.cases import CASES, LOPSIDED, OFFSET, VECTOR, make_policy, open_onnx

QUICK = [
    ("nested lstm", "onnx"),
    ("masked history", "pt2"),
    ("table", "onnx"),
    ("mixed", "onnx"),
    ("lookup and codes", "onnx"),
]
MATRIX = [
    pytest.param(*case, marks=() if case in QUICK else pytest.mark.slow)
    for case in ((name, suffix) for name in CASES for suffix in ("onnx", "pt2"))
]


def open_file(path):
    """A function from inputs by name to a list of outputs."""
    if path.suffix == ".onnx":
        session = open_onnx(path)
        return lambda inputs: session.run(None, inputs)
    module = torch.export.load(path).module()
    return lambda inputs: as_arrays(module(*map(torch.tensor, inputs.values())))


def assert_file_acts_as(policy, path, **options):
    """Over four steps, with a reset before the third."""
    ports = export_policy(policy, path, {}, **options).inputs
    assert os.fsencode(Path(export.__file__).parent) not in path.read_bytes()
    run, trained, generator = open_file(path), TrainedPolicy(policy), np.random.default_rng(0)
    leaves, actions = policy.observations.leaves, policy.actions.layout.leaves
    for rows in (1, 7):
        space = batch_space(trained.observation_space, rows)
        space.seed(0)
        inputs = {port.name: np.ones((rows, *port.shape), port.dtype) for port in ports}
        for step in range(4):
            observation, mask = space.sample(), None
            if policy.masked:  # only one value of each choice is legal in every second step
                parts = [np.eye(n)[generator.integers(n, size=rows)] for n in policy.actions.counts]
                mask = np.hstack(parts).astype(bool) | (step % 2 == 1)
                if "action_mask" in inputs:
                    inputs["action_mask"] = mask
                else:
                    observation["action_mask"] = mask.astype(np.int8)
            for port, leaf in zip(ports, leaves, strict=False):
                inputs[port.name] = leaf.pick(observation).astype(port.dtype)
            if step % 2 == 0:
                trained.reset()
            if "first" in inputs:
                inputs["first"][:] = step % 2 == 0
            outputs, expected = run(inputs), trained.sample(observation, mask)
            for leaf, found in zip(actions, outputs, strict=False):
                assert found.dtype == leaf.dtype
                width = np.nan_to_num(leaf.high.astype(float) - leaf.low, posinf=1).max()
                # `sample` takes a batch of one Discrete for a single observation.
                right = np.reshape(leaf.pick(expected), (rows, *leaf.shape))
                np.testing.assert_allclose(found, right, atol=1e-5 * width)
            if "state" in inputs:
                inputs["state"] = outputs[-1]


@pytest.mark.parametrize(("name", "suffix"), MATRIX)
def test_the_file_acts_as_the_policy(name, suffix, tmp_path):
    assert_file_acts_as(CASES[name](), tmp_path / f"policy.{suffix}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "env_id"),
    [(name, "FrozenLake-v1" if name in kit.TABULAR else "CartPole-v1") for name in kit.DISCRETE]
    + [(name, "Pendulum-v1") for name in kit.CONTINUOUS],
)
def test_every_agent_exports(name, env_id, tmp_path):
    env = gymnasium.make(env_id)
    assert_file_acts_as(kit.train(kit.small_agent(name, env), env, 64).policy, tmp_path / "p.onnx")


def test_offsets_masks_names_and_metadata(tmp_path):
    export_policy(CASES["offset"](), tmp_path / "p.onnx", {"env": "Mine-v0"})
    session = open_onnx(tmp_path / "p.onnx")
    assert [
        (each.name, each.shape) for each in (*session.get_inputs(), *session.get_outputs())
    ] == [
        ("obs", ["batch", 3]),
        ("action_mask", ["batch", 3]),
        ("action", ["batch"]),
    ]
    inputs = {"obs": np.full((3, 3), 1e30, np.float32), "action_mask": np.eye(3, dtype=bool)}
    assert session.run(None, inputs)[0].tolist() == [-1, 0, 1]
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["env"]) == "Mine-v0"
    assert json.loads(metadata["action_space"])["low"] == -1
    assert [file.name for file in tmp_path.iterdir()] == ["p.onnx"]


class Counting(nn.Linear):
    calls = 0

    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)

    def forward(self, features):
        Counting.calls += 1
        return super().forward(features) + Counting.calls % 100 / 100


class Branching(Counting):
    def forward(self, features):
        return super().forward(features if features.sum() > 0 else -features)


@pytest.mark.parametrize(
    ("model", "message"), [(Counting, "action differs by"), (Branching, "must not branch")]
)
def test_a_failure_is_explained_and_leaves_no_file(model, message, tmp_path):
    policy = make_policy(VECTOR, LOPSIDED, models.DeterministicHead, model)
    with pytest.raises(UsageError, match=message):
        export_policy(policy, tmp_path / "p.pt2", {})
    assert not list(tmp_path.iterdir())


def test_a_lost_scaler_is_noticed_where_observations_lie_far_from_zero(tmp_path, monkeypatch):
    policy = make_policy(VECTOR, OFFSET, models.CategoricalHead)
    policy.encoder.scaler.mean += 5000
    trace = export._trace

    def trace_and_move(module):
        program = trace(module)
        policy.encoder.scaler.mean = policy.encoder.scaler.mean + 2
        return program

    monkeypatch.setattr(export, "_trace", trace_and_move)
    with pytest.raises(UsageError, match="action differs by"):
        export_policy(policy, tmp_path / "p.pt2", {})


def test_the_snippet_in_the_docs_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = gymnasium.make("CartPole-v1")
    agent = kit.small_agent("PPO", env, model="rltool.models.GRU")
    agent.save("checkpoint")
    export_policy(agent.policy, Path("policy.onnx"), {})
    docs = (Path(__file__).parents[2] / "docs" / "shipping.md").read_text()
    names = {}
    for snippet in re.findall(r"```python\n([^`]*session[^`]*)```", docs):
        exec(snippet, names)
    policy = load_policy("checkpoint")
    for step, observation in enumerate(np.random.default_rng(0).normal(size=(20, 4))):
        assert names["act"](observation, first=step == 0) == policy.sample(observation)
