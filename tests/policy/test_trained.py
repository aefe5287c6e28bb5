import subprocess
import sys
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from torch import nn

from rltool import load_policy
from rltool.agents import IPPO
from rltool.errors import UsageError
from rltool.policy import TrainedPolicy
from tests.agents.kit import small_agent
from tests.policy.cases import CASES, NESTED


def test_loading_and_acting_import_no_hydra_tensorboard_or_env_package(tmp_path):
    small_agent("PPO", gymnasium.make("CartPole-v1")).save(tmp_path / "policy")
    script = (
        "import sys, rltool\n"
        "rltool.load_policy(sys.argv[1]).sample([0, 0, 0, 0])\n"
        "print(*sys.modules)"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "policy"], text=True
    )
    unwanted = {"hydra", "omegaconf", "tensorboard", "gymnasium", "gym", "stable_baselines3"}
    assert not unwanted & {*printed.split()}


def test_one_observation_in_any_form_acts_as_its_row_of_a_batch():
    policy = TrainedPolicy(CASES["lopsided"]())
    batch = np.array([[995, 1000, 1005], [1001, 1002, 991]])
    expected = policy.sample(batch)
    for row in (batch[1], batch[1].astype(float), batch[1].astype(np.float32), batch[1].tolist()):
        action = policy.sample(row)
        np.testing.assert_allclose(action, expected[1], rtol=1e-5)
        assert policy.observation is row and policy.action is action
    policy.sample(batch[0])
    np.testing.assert_allclose(action, expected[1], rtol=1e-5)  # it is not overwritten


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"vel": np.zeros(4)}, r'obs\["vel"\] must be numbers of shape \(3,\)'),
        ({"vel": np.full(3, np.nan)}, r'obs\["vel"\] holds NaN'),
        ({"parts": (2, [5, 0])}, r'obs\["parts"\]\[0\] holds a value that is not in Discrete'),
        ({"parts": ()}, r'obs\["parts"\]\[0\] is missing'),
    ],
)
def test_a_wrong_observation_is_named(change, message):
    with pytest.raises(UsageError, match=message):
        TrainedPolicy(CASES["nested lstm"]()).sample(NESTED.sample() | change)


def test_a_plain_array_with_nan_is_refused():
    with pytest.raises(UsageError, match="obs holds NaN"):
        TrainedPolicy(CASES["lopsided"]()).sample(np.full(3, np.nan))


def transform(kind, function, space):
    name = "action_space" if kind is wrappers.TransformAction else "observation_space"
    return partial(kind, func=function, **{name: space})


PAIR, ONE = spaces.Box(-99, 99, (2,)), spaces.Box(-1, 1, (1,))
LISTS = {
    "observation_wrappers": [
        transform(wrappers.TransformObservation, lambda seen: seen[1:] + 1, PAIR),
        transform(wrappers.TransformObservation, lambda seen: seen * 3, PAIR),
    ],
    "action_wrappers": [
        transform(wrappers.TransformAction, lambda action: action * 2, ONE),
        transform(
            wrappers.TransformAction, lambda choice: np.float32([choice - 0.5]), spaces.Discrete(2)
        ),
    ],
}


@pytest.fixture
def wrapped_for_training(tmp_path):
    env = gymnasium.make("Pendulum-v1")
    for make in (*LISTS["observation_wrappers"], *LISTS["action_wrappers"]):
        env = make(env)
    small_agent("PPO", env).save(tmp_path / "policy")
    return env


def test_a_policy_with_wrappers_plays_the_bare_env_as_it_did_the_wrapped(
    wrapped_for_training, tmp_path
):
    def rewards(env, policy):
        observation, _ = env.reset(seed=0)
        for _ in range(50):
            observation, reward, *_ = env.step(policy.sample(observation))
            yield reward

    bare = gymnasium.make("Pendulum-v1")
    policy = load_policy(tmp_path / "policy", env=bare, wrappers=LISTS)
    expected = list(rewards(wrapped_for_training, load_policy(tmp_path / "policy")))
    assert list(rewards(bare, policy)) == expected
    assert (policy.action_space, abs(policy.action).tolist()) == (bare.action_space, [1])


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        (None, "go together"),
        ({"observation_wrapper": []}, "Did you mean observation_wrappers"),
        (LISTS | {"action_wrappers": []}, r"actions of Discrete\(2\), and .* has Box\(1\)"),
        ({"observation_wrappers": [wrappers.TimeAwareObservation]}, "`observation` method alone"),
        ({"action_wrappers": [wrappers.FlattenObservation]}, "`action` method alone"),
    ],
)
def test_wrong_wrappers_are_refused(wrapped_for_training, tmp_path, lists, message):
    with pytest.raises(UsageError, match=message):
        load_policy(tmp_path / "policy", env=gymnasium.make("Pendulum-v1"), wrappers=lists)


def test_a_shared_network_is_taken_under_any_members_name_and_no_other(tmp_path):
    observations = dict.fromkeys("ab", spaces.Box(-1, 1, (1,)))
    networks = {"policy": nn.Linear(1, 2), "value": nn.Linear(1, 1)}
    actions, models = dict.fromkeys("ab", spaces.Discrete(2)), dict.fromkeys("ab", networks)
    IPPO(observations, actions, models=models, backend="eager").save(tmp_path / "team")
    fresh = nn.Linear(1, 2)
    load_policy(tmp_path / "team", network={"b": fresh})
    assert fresh.weight.equal(networks["policy"].weight)
    with pytest.raises(UsageError, match="no agent 'c'"):
        load_policy(tmp_path / "team", network={"a": fresh, "c": fresh})


def test_networks_by_agent_are_refused_for_one_agent(tmp_path):
    small_agent("PPO", gymnasium.make("CartPole-v1")).save(tmp_path / "policy")
    with pytest.raises(UsageError, match="holds one agent"):
        load_policy(tmp_path / "policy", network={"policy": nn.Linear(4, 2)})
