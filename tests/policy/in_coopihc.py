"""Run by test_coopihc.py, where the real package can be imported."""

from functools import partial
from pathlib import Path

import coopihc
import gym
import numpy as np
import pytest
from coopihc_pointing import WRAPPERS, Direction, Moves, TrainGym, make_action_state, make_bundle

from rltool.agents import PPO
from rltool.envs.adapters.gym import GymEnv
from rltool.errors import UsageError
from rltool.policy.coopihc import RLPolicy

env = TrainGym(make_bundle(coopihc.BasePolicy(action_state=make_action_state())), train_user=True)


def save(trained_on, **options):
    PPO(trained_on.observation_space, trained_on.action_space, seed=0, **options).save("user")


def make(algorithm="PPO", env=env, wrappers=WRAPPERS, library="rltool", path="user"):
    return RLPolicy(make_action_state(), path, algorithm, env, wrappers, library)


def it_offers_what_the_base_class_does():
    save(GymEnv(env), model="rltool.models.GRU")  # Dicts in and out, with no wrapper
    policy = make("ppo", wrappers={"observation_wrappers": [], "action_wrappers": []})
    bundle = make_bundle(policy)
    bundle.reset(go_to=1)
    assert isinstance(policy, coopihc.BasePolicy) and policy.unwrapped is policy
    assert policy.observation is bundle.user.observation and policy.state is bundle.user.state
    assert policy.parameters == bundle.user.parameters and list(policy.action_keys) == ["action"]
    (action,), reward = policy.sample()
    assert (action, reward) == (policy.model.action["user_action"].item(), 0)
    assert action == policy.action == bundle.game_state["user_action"]["action"]
    policy.reset(random=False)
    assert policy.model.action is None


def mistakes_are_named():
    save(Moves(Direction(GymEnv(env))))
    for mistake, message in [
        ({"algorithm": "SAC"}, "trained by PPO, not SAC"),
        ({"library": "stable_baselines3"}, 'needs library="rltool"'),
        ({"library": "stable_baselines"}, "Did you mean stable_baselines3"),
        ({"env": object()}, "TrainGym"),
        ({"wrappers": {}}, "List the wrappers"),
    ]:
        with pytest.raises(UsageError, match=message):
            make(**mistake)


class Stretched(gym.ActionWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.action_space = gym.spaces.Box(-1, 1, (1,))

    def action(self, action):
        return {"user_action": np.round(action.item() * 5.49)}


def the_model_that_coopihc_ships_plays_with_old_gym_wrappers():
    path = Path(coopihc.__file__).parent / "examples/simple_examples/saved_model.zip"
    only_two = partial(gym.wrappers.FilterObservation, filter_keys=("position", "goal"))
    observation_wrappers = [only_two, gym.wrappers.FlattenObservation]
    lists = {"observation_wrappers": observation_wrappers, "action_wrappers": [Stretched]}
    bundle = make_bundle(make(wrappers=lists, library="stable_baselines3", path=path))
    for _ in range(5):
        bundle.reset(go_to=1)
        assert any(bundle.step()[2] for _ in range(15))


it_offers_what_the_base_class_does()
mistakes_are_named()
the_model_that_coopihc_ships_plays_with_old_gym_wrappers()
