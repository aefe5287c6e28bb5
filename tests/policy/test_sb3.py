import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from rltool import load_policy
from rltool.errors import UsageError
from rltool.policy.shipping.export import export_policy
from rltool.policy.shipping.loading import open_policy
from rltool.trainers import evaluate_checkpoint
from tests.extras import TAXI
from tests.policy.cases import FAR_AWAY, LOPSIDED, OFFSET, VECTOR, open_onnx

IMAGE = spaces.Box(0, 255, (36, 40, 3), np.uint8)
MIXED = spaces.Dict(
    [("vel", FAR_AWAY), ("gear", spaces.Discrete(3)), ("dials", spaces.MultiDiscrete([2, 3]))]
)
SQUASHED_GSDE = {"use_sde": True, "policy_kwargs": {"squash_output": True}}
CASES = {
    "ppo": ("PPO", FAR_AWAY, LOPSIDED, {}),
    "ppo integer box": ("PPO", VECTOR, spaces.Box(-5, 5, (2, 1), np.int64), {}),
    "ppo gsde": ("PPO", VECTOR, LOPSIDED, SQUASHED_GSDE),
    "ppo dict": ("PPO", MIXED, spaces.MultiDiscrete([2, 3]), {}),
    "a2c": ("A2C", spaces.Discrete(4), spaces.MultiBinary(3), {}),
    "a2c image": ("A2C", IMAGE, OFFSET, {"policy_kwargs": {"share_features_extractor": False}}),
    "dqn": ("DQN", VECTOR, spaces.Discrete(4), {}),
    "ddpg": ("DDPG", VECTOR, LOPSIDED, {}),
    "td3": ("TD3", MIXED, spaces.Box(0.1, 0.7, (2,), np.float64), {}),
    "sac": ("SAC", FAR_AWAY, LOPSIDED, {}),
    "sac gsde": ("SAC", VECTOR, LOPSIDED, {"use_sde": True}),
}


class Noise(gymnasium.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


class Contrary(ActorCriticPolicy):
    def _predict(self, observation, deterministic=False):
        return 1 - super()._predict(observation, deterministic)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name):
    """Writes model.zip, and gives `predict` and the arguments that open the file."""
    algorithm, observations, actions, options = CASES[name]
    observations.seed(0)
    env, opening = DummyVecEnv([lambda: Noise(observations, actions)]), {"trust": True}
    if observations in (FAR_AWAY, MIXED):
        env = VecNormalize(env, norm_obs_keys=["vel"] if observations is MIXED else None)
        opening["vec_normalize"] = "stats.pkl"
    kind = {id(IMAGE): "Cnn", id(MIXED): "MultiInput"}.get(id(observations), "Mlp")
    small = {"buffer_size": 10} if algorithm not in ("PPO", "A2C") else {"n_steps": 8}
    small |= {"batch_size": 8, "n_epochs": 1} if algorithm == "PPO" else {}
    model = getattr(sb3, algorithm)(f"{kind}Policy", env, seed=0, **small, **options).learn(8)
    for weight in model.policy.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    model.save("model")
    if isinstance(env, VecNormalize):
        env.save("stats.pkl")
    normalize = env.normalize_obs if isinstance(env, VecNormalize) else lambda raw: raw
    return lambda raw, **how: model.predict(normalize(raw), **how)[0], opening


def observations_for(name, rows):
    space = batch_space(CASES[name][1], rows)
    space.seed(0)
    return space.sample()


@pytest.mark.parametrize("name", CASES)
def test_it_acts_as_predict_does(name):
    predict, opening = save(name)
    policy = load_policy("model.zip", **opening)
    assert open_policy("model", **opening).algorithm == CASES[name][0]
    assert (policy.observation_space, policy.action_space) == CASES[name][1:3]
    # A float64 observation is rounded to float32 before its normalizer, and not after.
    tolerance = 1e-2 if "vec_normalize" in opening else 0
    for observation in (CASES[name][1].sample(), observations_for(name, 32)):
        found, expected = policy.sample(observation), predict(observation, deterministic=True)
        assert found.shape == expected.shape
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n == "ppo dict" else pytest.mark.slow) for n in CASES]
)
def test_its_export_acts_as_predict_does(name):
    predict, opening = save(name)
    export_policy(open_policy("model.zip", **opening).policy, Path("p.onnx"), {})
    batch = observations_for(name, 7)
    inputs = (
        {f"obs.{key}": batch[key] for key in batch} if "dials" in str(batch) else {"obs": batch}
    )
    found = open_onnx("p.onnx").run(None, inputs)[0]
    np.testing.assert_allclose(found, predict(batch, deterministic=True), atol=4e-3)


def test_images_may_have_their_channels_first():
    predict, opening = save("a2c image")
    images = observations_for("a2c image", 8)
    found = load_policy("model.zip", **opening).sample(images.transpose(0, 3, 1, 2))
    assert found.tolist() == predict(images, deterministic=True).tolist()


@pytest.mark.parametrize("name", ["ppo integer box", "sac"])
def test_sampled_actions_spread_as_predicts_do(name):
    predict, opening = save(name)
    same = observations_for(name, 1).repeat(4000, 0)
    found = load_policy("model.zip", seed=0, **opening).sample(same, deterministic=False)
    np.testing.assert_allclose(found.std(0), predict(same).std(0), rtol=0.06)


@pytest.mark.parametrize("env_id", ["Pendulum-v1", TAXI])
def test_evaluation_gives_the_env_the_actions_of_predict(env_id, monkeypatch):
    env = gymnasium.make(env_id)
    model = sb3.A2C("MlpPolicy", env, seed=0)
    model.policy.action_net.weight.data *= 100
    model.save("model")
    kind, steps = type(env.unwrapped), []
    step = kind.step

    def recording(self, action):
        steps.append((self.s if hasattr(self, "s") else self._get_obs(), action))
        return step(self, action)

    monkeypatch.setattr(kind, "step", recording)
    evaluate_checkpoint("model.zip", env={"id": env_id}, episodes=1, trust=True)
    assert len(steps) == 200
    for observation, action in steps[::10]:
        assert action == model.predict(observation, deterministic=True)[0]


def test_nothing_is_unpickled_without_trust(monkeypatch):
    save("dqn")
    monkeypatch.setitem(sys.modules, "rltool.policy.shipping.sb3", None)
    with pytest.raises(UsageError, match=r"pickles(.|\n)*trust=true"):
        load_policy("model.zip")
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    with pytest.raises(UsageError, match="sb3 extra"):
        load_policy("model.zip", trust=True)


def test_forgotten_statistics_are_pointed_out(caplog):
    save("ppo")
    load_policy("model.zip", trust=True)
    assert "vec_normalize=" in caplog.text


def test_what_cannot_be_used_is_refused():
    def refused(message, path="model.zip", **options):
        with pytest.raises(UsageError, match=message):
            load_policy(path, trust=True, **options)

    save("ppo dict")
    save("dqn")
    refused("is for observations of", vec_normalize="stats.pkl")
    refused("There is no file other.pkl", vec_normalize="other.pkl")
    refused("Cannot read model.zip", vec_normalize="model.zip")
    Path("cut.zip").write_bytes(Path("model.zip").read_bytes()[:1000])
    refused("cut off", "cut.zip")
    with pytest.raises(UsageError, match="Add env=ID"):
        evaluate_checkpoint("model.zip", trust=True)
    sb3.A2C(Contrary, "CartPole-v1").save("model")
    refused("Contrary in model.zip chooses its actions in a way of its own")
