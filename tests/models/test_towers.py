"""The image networks' settings, and convolutions in training on every backend."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from rltool.backends import bfloat16, make_backend
from rltool.errors import UsageError
from rltool.models import CNN, GRU
from rltool.rollouts import collect_rollouts
from tests.agents.kit import learn_rounds, small_agent, train, weights
from tests.agents.probes import Spot
from tests.envs.fakes import Echo
from tests.policy.test_export import assert_file_acts_as

QUICK = {
    "architecture": "light",
    "image_norm": "units",
    "motion_frames": 4,
    "centred_filters": True,
}
CPU = torch.device("cpu")


def first_layer(channels, **settings):
    return CNN(0, 1, [(channels, 2, 2)], [[1, 2, 1]], **settings).features.towers[0][0]


@pytest.mark.parametrize(
    ("shape", "settings", "count"),
    [
        ((4, 64, 64), QUICK, 4112 + 8224 + 147_584 + 256),
        ((4, 10, 10), {"architecture": "tiny"}, 592 + 131_200),
        ((4, 84, 84), {}, 1_684_128),  # as Stable-Baselines3's NatureCNN
        ((1, 7, 5), {"architecture": [[2, 3, 2]], "image_units": 3}, 20 + 39),
    ],
)
def test_the_architectures_have_their_published_sizes(shape, settings, count):
    assert (
        sum(each.numel() for each in CNN(0, 1, [shape], **settings).features.parameters()) == count
    )


def test_motion_frames_give_each_colours_changes_and_newest_frame():
    layer = first_layer(6, motion_frames=3)
    frames = torch.tensor([1.0, 2, 5, 10, 10, 7]).view(1, 6, 1, 1).expand(1, 6, 2, 2)
    seen = []
    for channel in range(6):
        layer.weight.data.zero_(), layer.bias.data.zero_()
        layer.weight.data[0, channel, 0, 0] = 1
        seen.append(layer(frames).item())
    assert seen == [4, 12, 10, 0, -12, 14]


@pytest.mark.parametrize("frames", [1, 3])
def test_centred_filters_see_nothing_of_a_still_flat_background(frames):
    layer = first_layer(3, motion_frames=frames, centred_filters=True)
    dot = torch.zeros(1, 3, 2, 2)
    dot[0, 2, 0, 0] = 1
    torch.testing.assert_close(layer(dot + 0.7), layer(dot))
    assert layer(dot).item() != pytest.approx(layer.bias.item(), abs=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"architecture": "light"},
            "light network needs images of 20 pixels a side or more, not 9x12",
        ),
        ({"architecture": [[4, 5, 2], [4, 4, 1]]}, "needs images of 11 pixels"),
        ({"architecture": [[4, 3]]}, r"\[filters,size,stride\] for each convolution"),
        ({"architecture": []}, r"\[filters,size,stride\] for each convolution"),
        ({"architecture": [[4, 0, 1]]}, "architecture"),
        ({"architecture": "lite"}, "light"),
        ({"motion_frames": 4}, "this one has 3 channels"),
        ({"architecture": [[4, 1, 1]], "centred_filters": True}, "more than one pixel"),
    ],
)
def test_a_tower_that_cannot_be_is_refused(settings, message):
    with pytest.raises(UsageError, match=message):
        CNN(0, 1, [(3, 9, 12)], **settings)


def test_image_settings_are_refused_without_an_image():
    with pytest.raises(UsageError, match=r"model\.motion_frames is for images"):
        GRU(3, 1, motion_frames=4)


FRAMES = {"_target_": "rltool.memories.FrameMemory", "history_len": 4, "max_size": 200}
CASES = {
    "ppo-light": ("PPO", (4, 22, 22), {"model": QUICK}),
    "ppo-small-floats": ("PPO", (7, 7, 3), {"model": {}}),
    "ppo-recurrent": ("PPO", (4, 20, 20), {"model": QUICK | {"size": 4}, "recurrent": True}),
    "trpo": ("TRPO", (6, 6), {"model": {}, "line_search_steps": 1, "max_kl": 1e-8}),
    "pqn-tiny": ("PQN", (6, 6, 4), {"model": {"architecture": "tiny"}}),
    "rainbow-frames": ("Rainbow", (20, 20), {"model": QUICK, "memory": FRAMES}),
}


def start(case, **options):
    name, shape, own = CASES[case]
    env = Spot(shape, "float32" if "floats" in case else "uint8")
    return small_agent(name, env, **own | options), env


@pytest.mark.parametrize("case", CASES)
def test_native_convolutions_train_as_pytorchs_do(case):
    results = []
    for backend in ("eager", "auto"):
        agent, env = start(case, backend=backend)
        before = weights(agent)
        while agent.updates < 3:
            learn_rounds(agent, env, 1)
        results.append(weights(agent) - before)
    assert agent.backend.name == "native"
    # Adam turns the rounding of a gradient near 0 into a whole step, for a few weights.
    assert (results[0] - results[1]).norm() < 0.02 * results[0].norm()


def test_a_light_policy_is_exported(tmp_path):
    agent, env = start("ppo-light")
    assert_file_acts_as(train(agent, env, 64).policy, tmp_path / "policy.onnx")


def test_acting_follows_an_images_scaler_that_is_loaded_later(tmp_path):
    faint, bright = Echo(spaces.Box(0, 3, (6, 6, 2), np.uint8)), Spot((6, 6, 2))
    faint.action_space = bright.action_space
    of_grid, of_picture = (small_agent("PPO", bright, model={}) for _ in range(2))
    of_grid.policy.encoder.update([torch.tensor(faint.reset(seed=0)[0][None])])
    learn_rounds(of_picture, bright, 2)
    of_grid.save(tmp_path / "grid")
    of_picture.load(tmp_path / "grid")
    seen, first = (faint.reset(seed=1)[0][None],), np.ones(1, bool)
    values = [agent.act(seen, first)[-1] for agent in (of_grid, of_picture)]
    assert values[0] == pytest.approx(values[1], abs=1e-6)


@pytest.mark.parametrize(("groups", "backend"), [(1, "native"), (32, "eager")])
def test_auto_leaves_depthwise_convolutions_to_pytorch(groups, backend):
    layer, auto = nn.Conv2d(32, 32, 5, groups=groups), make_backend("auto", CPU)
    auto.compile(lambda images: (layer(images),))(torch.zeros(32, 32, 30, 30))
    assert auto.name == backend


@pytest.fixture
def with_bfloat16(monkeypatch):
    """PyTorch computes in it on any CPU, if slowly."""
    monkeypatch.setattr(bfloat16, "cpu_has_bfloat16", lambda: True)


def test_bfloat16_rounds_learning_and_not_acting(with_bfloat16):
    actions, losses = [], []
    for precision in ("float32", "bfloat16"):
        agent, env = start("ppo-light", backend="eager", precision=precision, epochs=1)
        collect_rollouts(agent, env)
        actions.append(agent.memory["value"].clone())
        losses.append(agent.learn()["loss/value"])
        assert weights(agent).dtype == torch.float32
    assert torch.equal(*actions)
    assert 1e-6 < abs(losses[1] / losses[0] - 1) < 0.05


def test_bfloat16_takes_large_products_only(with_bfloat16):
    backend = bfloat16.Bfloat16Backend("auto", CPU)
    step = backend.compile(lambda x, weight: (nn.functional.linear(x, weight),))
    outputs = [step(torch.full((1, n), 1.001), torch.eye(n))[0][0, 0] for n in (255, 256)]
    assert outputs == [np.float32(1.001), 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": {"_target_": "rltool.models.MLP", "hidden": [4]}}, "this model has neither"),
        ({"backend": "native"}, "backend=native cannot apply"),
        ({"precision": "float16"}, "bfloat16"),
    ],
)
def test_bfloat16_is_refused_where_it_would_do_nothing(options, message, with_bfloat16):
    with pytest.raises(UsageError, match=message):
        start("ppo-light", **{"precision": "bfloat16"} | options)


def test_bfloat16_is_refused_on_a_cpu_without_it(monkeypatch):
    monkeypatch.setattr("rltool.backends.native.machine.FEATURES", "+avx2,-avx512bf16")
    with pytest.raises(UsageError, match="would only imitate it"):
        start("ppo-light", precision="bfloat16")
