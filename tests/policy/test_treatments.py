"""How each part of an observation reaches the network."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.spaces import Box
from torch import nn

import rltool
from rltool import agents, models
from rltool.errors import UsageError
from rltool.spaces import Layout
from rltool.spaces.treatment import describe_parts
from tests.agents.kit import copies, learn_rounds, small_agent, train, weights
from tests.resume.released import users_envs
from tests.resume.test_released import STORED

CHOICE = spaces.Discrete(2)
PRICES = Box(-np.inf, np.inf, (2, 3, 4))
BYTES = Box(0, 255, (7, 7, 3), np.uint8)
SHOP = spaces.Dict(camera=BYTES, prices=PRICES, room=spaces.Discrete(5000), depth=Box(0, 9, (8, 8)))


def treatments_of(agent):
    return [leaf.treatment for leaf in agent.observations.leaves]


def has_convolutions(agent):
    return any(isinstance(layer, nn.Conv2d) for layer in agent.policy.modules())


class Prices(gymnasium.Env):
    action_space = CHOICE

    def __init__(self, shape):
        self.observation_space = Box(-np.inf, np.inf, shape)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.prices = self.np_random.normal(3000, 20, self.observation_space.shape)
        return self.prices.astype(np.float32), {}

    def step(self, action):
        return self.prices, float(action == (self.prices.flat[0] > 3000)), True, False, {}


@pytest.mark.parametrize(
    ("space", "treatment"),
    [
        (PRICES, "numbers"),
        (Box(0, 1, (2, 3, 4)), "numbers"),
        (Box(0, np.inf, (5, 30, 60)), "numbers"),
        (Box(-40, 120, (3, 8, 8)), "numbers"),
        (Box(0, 10**6, (4, 10, 10), np.int64), "numbers"),
        (Box(0, 1, (84, 84)), "numbers"),
        (Box(0, 1, (7, 7, 3)), "image"),
        (Box(-1, 1, (3, 20, 20), np.float64), "image"),
        (Box(0, 255, (84, 84, 3)), "image"),
        (Box(0, np.inf, (64, 64, 1)), "image"),
        (Box(0, 1, (10, 10, 7), bool), "image"),
        (Box(0, 255, (5, 5), np.uint8), "image"),
        (spaces.Discrete(999), "one_hot"),
        (spaces.MultiDiscrete([3, 1000]), "lookup"),
    ],
)
def test_the_space_decides_by_default(space, treatment):
    agent = agents.CEM(space, CHOICE, backend="eager")
    assert treatments_of(agent) == [treatment]
    assert has_convolutions(agent) == (treatment == "image")


@pytest.mark.parametrize("name", ["PPO", "DQN"])
def test_prices_on_three_axes_learn_exactly_as_their_flat_twin(name):
    def trained(shape):
        env = copies(lambda: Prices(shape), 2)
        return weights(train(small_agent(name, env), env, 200))

    assert torch.equal(trained((2, 3, 4)), trained((24,)))


def test_the_setting_overrides_the_rule_and_is_saved(tmp_path):
    assert treatments_of(agents.CEM(SHOP, CHOICE)) == ["image", "numbers", "numbers", "lookup"]
    asked = {"camera": "numbers", "depth": "image", "room": "numbers"}
    agent = agents.CEM(SHOP, CHOICE, observe_as=asked)
    assert describe_parts(agent.observations.leaves) == [
        'obs["camera"]: 147 numbers, scaled',
        'obs["depth"]: 8x8 image of 1 channel, scaled by channel',
        'obs["prices"]: 24 numbers, scaled',
        'obs["room"]: 1 number, scaled',
    ]
    agent.save(tmp_path / "agent")
    assert rltool.load_policy(tmp_path / "agent").sample(SHOP.sample()) in (0, 1)


class Convolving(nn.Sequential):
    def __init__(self, inputs, outputs, images):
        super().__init__(nn.Conv2d(images[0][0], outputs, images[0][1:]), nn.Flatten())


@pytest.mark.parametrize("model", [models.CNN, Convolving])
def test_a_network_that_was_made_for_images_still_gets_any_grid_as_one(model):
    assert treatments_of(agents.CEM(PRICES, CHOICE, model=model)) == ["image"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"observe_as": "picture"}, "cannot be 'picture'"),
        ({"observe_as": {"camra": "image"}}, "Did you mean camera"),
        ({"observe_as": {"room": "image"}}, "Choose from: numbers, one_hot, lookup"),
        ({"observe_as": {"prices": "image"}, "model": models.MLP}, "takes no images"),
        ({"observe_as": "lookup", "model": Convolving}, "takes one-hot codes"),
    ],
)
def test_a_treatment_that_cannot_apply_is_refused(options, message):
    with pytest.raises(UsageError, match=message):
        agents.PPO(SHOP, CHOICE, **options)


@pytest.mark.parametrize("history", [1, 2])
def test_small_codes_are_standardized_by_channel_until_a_bright_value_shows(history):
    memory = {"_target_": "rltool.memories.FrameMemory", "history_len": history, "max_size": 9}
    encoder = agents.DQN(BYTES, CHOICE, memory=memory).policy.encoder

    def first_pixel(images):
        stacked = images if history == 1 else torch.stack([images] * history, -1)
        return encoder([stacked])[0][0, ::history, 0, 0].tolist()

    codes = torch.tensor([[10, 0, 2], [0, 4, 2]], dtype=torch.uint8)[:, None, None]
    codes = codes.expand(2, 7, 7, 3)
    encoder.update([codes])
    assert first_pixel(codes) == pytest.approx([1, -1, 0])
    for images in (codes + 100, codes):
        encoder.update([images])
        assert first_pixel(codes) == pytest.approx([10 / 255, 0, 2 / 255])


@pytest.mark.parametrize(("brightest", "updates"), [(10, [0, 2]), (200, [2, 4])])
def test_ppo_learns_nothing_from_codes_before_they_are_scaled(brightest, updates):
    class Grid(gymnasium.Env):
        observation_space, action_space = BYTES, CHOICE

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return self.np_random.integers(brightest, size=BYTES.shape, dtype=np.uint8), {}

        def step(self, action):
            return self.reset()[0], 1.0, False, False, {}

    env, counts = Grid(), []
    agent = small_agent("PPO", env)
    for _ in updates:
        learn_rounds(agent, env, 1)
        counts.append(agent.updates)
    assert counts == updates


@pytest.mark.parametrize(
    ("run", "name", "env", "options"),
    [
        ("cnn-bytes", "PPO", users_envs.Tiles, {}),
        ("dqn-many-states", "DQN", users_envs.Rooms, {"model": {"hidden": [2]}}),
    ],
)
def test_an_agent_with_todays_defaults_loads_a_released_file(run, name, env, options):
    new, old = (
        getattr(agents, name)(env.observation_space, CHOICE, observe_as=each, **options)
        for each in (None, "version_1")
    )
    env.observation_space.seed(0)
    observations = np.array([env.observation_space.sample() for _ in range(9)])
    for agent in (new, old):
        agent.load(STORED / run)
    assert new.estimate_values(observations) == pytest.approx(old.estimate_values(observations))


def test_a_released_file_that_took_prices_for_an_image_names_the_setting():
    space = users_envs.Prices.observation_space
    with pytest.raises(UsageError, match=r"agent\.observe_as=version_1"):
        agents.PPO(space, CHOICE).load(STORED / "cnn-floats")
    agents.PPO(space, CHOICE, observe_as="version_1").load(STORED / "cnn-floats")


def test_all_parts_that_no_network_takes_are_named():
    space = spaces.Dict(a=spaces.Text(9), b=spaces.Tuple([CHOICE, spaces.Sequence(CHOICE)]))
    with pytest.raises(UsageError, match=r"(?s)Text under a and a Sequence.*ignore_keys=\[a,b.1\]"):
        Layout.of(space, "observation")


def test_what_is_too_large_to_build_is_refused(monkeypatch):
    huge = spaces.Dict(item=spaces.Discrete(10**12))
    with pytest.raises(UsageError, match=r"set agent\.observe_as\.item=numbers"):
        agents.PPO(huge, CHOICE)
    agents.PPO(huge, CHOICE, observe_as={"item": "numbers"})
    monkeypatch.setattr("rltool.policy.networks.capacity", lambda device: 10**9)
    with pytest.raises(UsageError, match=r"more than this machine's 1\.0 GB can train"):
        agents.PPO(CHOICE, spaces.Discrete(10**7))
