"""`env.ignore_keys`."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from pettingzoo.utils.conversions import turn_based_aec_to_parallel

import rltool
from rltool.envs import EnvSettings, make_env
from rltool.errors import UsageError
from rltool.trainers import evaluate_checkpoint, train
from tests.envs.fakes import Counter
from tests.envs.forms import assert_counts_to_three, play
from tests.envs.team_fakes import Team, Turns
from tests.resume.kit import tiny

HERE = "tests.envs.test_ignore_keys"
UNFIT = ["mission", "robot.log", "robot.pair.0"]


class Talkative(gymnasium.ObservationWrapper):
    """A Counter, whose count lies deep among parts that no network can take."""

    def __init__(self):
        super().__init__(Counter())
        pair = spaces.Tuple([spaces.Text(5), self.env.observation_space])
        robot = spaces.Dict(log=spaces.Sequence(spaces.Discrete(3)), pair=pair)
        self.observation_space = spaces.Dict(mission=spaces.Text(9), robot=robot)

    def observation(self, count):
        return {"mission": "count", "robot": {"log": (1,) * int(count[0]), "pair": ("a", count)}}


class WithState(Talkative):
    state_space = spaces.Box(0, 1, (2,))

    def state(self):
        return np.ones(2, np.float32)


class Masked(gymnasium.ObservationWrapper):
    def __init__(self):
        super().__init__(Counter())
        count = self.env.observation_space
        self.observation_space = spaces.Dict(count=count, action_mask=spaces.MultiBinary(2))

    def observation(self, count):
        return {"count": count, "action_mask": np.int8([1, 0])}


def batch(num_envs, kind="Talkative"):
    return SyncVectorEnv([globals()[kind]] * num_envs)


def team():
    return Team(talker=Talkative(), counter=Counter())


def masked_team():
    return Team(only=Masked())


def make(name, keys, **settings):
    return make_env(EnvSettings(id=f"{HERE}:{name}", ignore_keys=keys, num_envs=2, **settings))


@pytest.mark.parametrize(
    ("name", "settings"),
    [("Talkative", {}), ("Talkative", {"vectorization": "async"}), ("batch", {})],
)
def test_what_is_left_arrives_whole(name, settings):
    with make(name, UNFIT, **settings) as env:
        assert [leaf.path for leaf in env.observations.leaves] == [("robot", "pair", 1)]
        assert_counts_to_three(play(env, 8)[0][1])


def test_only_some_agents_of_a_team_need_have_a_key():
    talker, counter = make("team", UNFIT).reset(seed=0)
    assert [part.tolist() for part in (*talker, *counter)] == [[[0], [0]]] * 2


@pytest.mark.parametrize("prefix", ["", "policy."])
def test_a_key_may_be_named_as_messages_show_it_beside_a_state(prefix):
    env = make("WithState", [prefix + key for key in UNFIT])
    assert [part.shape for part in env.reset(seed=0)] == [(2, 2), (2, 1)]


@pytest.mark.parametrize(("name", "kwargs"), [("Masked", {}), ("batch", {"kind": "Masked"})])
def test_a_mask_that_the_network_does_not_see_still_holds(name, kwargs):
    transitions = play(make(name, ["action_mask"], kwargs=kwargs), 5)[0][0]
    assert [each["observation"] for each in transitions[:4]] == [
        [[count], [True, False]] for count in (0, 1, 2, 0)
    ]


def test_a_teams_mask_that_the_network_does_not_see_still_holds():
    ((counts, masks),) = make("masked_team", ["action_mask"]).reset(seed=0)
    assert (counts.tolist(), masks.tolist()) == ([[0]] * 2, [[True, False]] * 2)


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("Talkative", ["mision"], "names mision, .* Did you mean mission"),
        ("batch", ["robot.logs"], "Did you mean robot.log"),
        ("team", ["goal"], "names goal, which the observation lacks"),
        ("Counter", ["mission"], r"has no keys, so set env.ignore_keys=\[\]"),
        ("Masked", ["count", "action_mask"], "leaves nothing"),
        ("Talkative", ["mission"], rf"a Sequence.*'env.ignore_keys=\[{','.join(UNFIT)}\]'"),
    ],
)
def test_a_mistake_names_its_cause(name, keys, message):
    with pytest.raises(UsageError, match=message):
        make(name, keys)


def test_the_keys_go_with_the_policy_which_takes_raw_observations(tmp_path):
    pytest.importorskip("minigrid")
    env = {"id": "minigrid:MiniGrid-Empty-5x5-v0"}
    with pytest.raises(UsageError, match=r"env\.ignore_keys=\[mission\]"):
        train(tiny(tmp_path, env=env))
    train(tiny(tmp_path, env=env | {"ignore_keys": ["mission"]}, trainer={"timesteps": 20}))
    other = {"id": "minigrid:MiniGrid-Empty-6x6-v0"}
    played = evaluate_checkpoint(tmp_path, episodes=1, max_episode_steps=3, env=other)
    assert played.lengths == [3]
    raw = gymnasium.make("MiniGrid-Empty-5x5-v0")
    assert rltool.load_policy(tmp_path).sample(raw.reset(seed=0)[0]) in raw.action_space


def converted_turns():
    return turn_based_aec_to_parallel(Turns())


def test_a_game_that_its_author_has_converted_still_takes_turns():
    env = make_env(EnvSettings(id=f"{__name__}:converted_turns", ignore_keys=["action_mask"]))
    assert env.takes_turns
    env.reset(seed=0)
    (step,) = env.step([np.ones((2, 1), int)]).groups
    assert step.extras["waits"].tolist() == [False, True]
