"""Every form of env, and a loaded policy, accept and refuse the same values."""

import re
from decimal import Decimal
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv

from rltool.agents import PPO
from rltool.envs import wrap_env
from rltool.errors import UsageError
from rltool.memories import FrameMemory
from rltool.policy.shipping.trained import TrainedPolicy
from rltool.rollouts import EnvRunner
from tests.envs.forms import DEVICES, batch, play, zeros
from tests.envs.team_fakes import Team

PAIR, ONE = spaces.Box(-9, 9, (2,)), spaces.Box(-99, 99, (1,))
BYTES, CHOICE = spaces.Box(0, 255, (2,), np.uint8), spaces.Discrete(3)
GRADED = torch.tensor([1.0, 2.0], requires_grad=True) * 1
FORMS = ["plain", "serial", "sync-Disabled", "sync-SameStep", "stacked", "team"]


class Odd(gymnasium.Env):
    """Its second step has the `odd` fields in place of the usual ones, or is `result`."""

    action_space = spaces.Discrete(2)

    def __init__(self, space=PAIR, **odd):
        self.observation_space, self.odd = space, odd

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self._usual(), self.odd.get("reset_info", {})

    def step(self, action):
        self.steps += 1
        usual = {"obs": self._usual(), "reward": 1.0, "terminated": False, "truncated": False}
        fields = usual | {"info": {}}
        odd = self.odd if self.steps == 2 else {}
        return odd.get("result", tuple(odd.get(key, value) for key, value in fields.items()))

    def _usual(self):
        return np.zeros(self.observation_space.shape, self.observation_space.dtype)


class Stacked(VectorEnv):
    """Hands on what its copies return, as lists."""

    def __init__(self, makers):
        self.copies, self.num_envs = [make() for make in makers], len(makers)
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space = self.copies[0].observation_space
        self.single_action_space = self.copies[0].action_space

    def reset(self, *, seed=None, options=None):
        return tuple(map(list, zip(*(env.reset() for env in self.copies), strict=True)))

    def step(self, actions):
        return tuple(map(list, zip(*(env.step(0) for env in self.copies), strict=True)))


class Solo(Team):
    def step(self, actions):
        return tuple({"a": field} for field in self.envs["a"].step(actions["a"]))


def second_step(form, space=PAIR, **odd):
    """Of the last copy, which is the odd one: its observation, reward and flags."""
    makers = [partial(Odd, space)] * (form != "plain") + [partial(Odd, space, **odd)]
    if form == "team":
        env = wrap_env([Solo(a=make()) for make in makers])
        env.reset(0)
        step = [env.step([np.zeros((2, 1), np.int64)]) for _ in range(2)][1].groups[0]
    else:
        with wrap_env(Stacked(makers)) if form == "stacked" else batch(form, makers) as env:
            env.reset(0)
            step = [env.step(zeros(env)) for _ in range(2)][1]
    fields = step.next_observation[0], step.reward, step.terminated, step.truncated
    return [field[-1].tolist() for field in fields]


def assert_refused(form, value, *args, **odd):
    with pytest.raises(UsageError) as caught:
        second_step(form, *args, **odd)
    message = str(caught.value)
    assert value in message
    assert re.search(f"env {int(form != 'plain')} .*at step 2", message)
    assert len(message) < 300


def policy_for(space):
    torch.manual_seed(0)
    return TrainedPolicy(PPO(space, spaces.Box(-1, 1, (1,)), backend="eager").policy)


ACCEPTED = [
    (PAIR, np.array([1.0, 2.0], object), [1, 2]),
    (PAIR, [Decimal(1), np.int8(2)], [1, 2]),
    (PAIR, GRADED, [1, 2]),
    (PAIR, list(GRADED), [1, 2]),
    (PAIR, GRADED.bfloat16(), [1, 2]),
    (PAIR, np.array([True, False]), [1, 0]),
    (PAIR, np.array([2.0**127, 2]), [2.0**127, 2]),
    (ONE, 38.0, [38]),
    (BYTES, np.array([255.0, 0.0]), [255, 0]),
    (BYTES, [255, 0], [255, 0]),
    (CHOICE, np.array([1]), 1),
    (CHOICE, 2.0, 2),
    (CHOICE, True, 1),
]
REFUSED = [
    (CHOICE, 2.7, "2.7"),
    (CHOICE, np.array(2.7), "2.7"),
    (CHOICE, np.nan, "nan"),
    (CHOICE, 3, "3"),
    (CHOICE, 2**70, "1.18"),
    (BYTES, np.array([0.25, 1.0]), "0.25"),
    (BYTES, np.array([1, 300]), "300"),
    (BYTES, np.array([1, -1], np.int8), "-1"),
    (PAIR, np.array([1, 1e39]), "1e+39"),
    (PAIR, np.array([1, np.nan]), "NaN"),
    (PAIR, np.array(["1.5", "2"]), "['1.5', '2']"),
    (PAIR, np.array([1, "2"], object), "[1, '2']"),
    (PAIR, np.array([1j, 2]), "1j"),
    (PAIR, [0.5, np.array([0.5])], "[0.5, [0.5]]"),
    (PAIR, [0.5, None], "[0.5, None]"),
    (PAIR, None, "None"),
    (ONE, None, "None"),
    (PAIR, np.zeros(3), "(3,)"),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("space", "given", "read"), ACCEPTED)
def test_numbers_in_any_container_are_taken(space, given, read):
    for form in FORMS:
        assert second_step(form, space, obs=given)[0] == read, form
    policy = policy_for(space)
    expected = policy.sample(np.array(read, space.dtype))
    np.testing.assert_array_equal(policy.sample(given), expected, strict=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("space", "given", "value"), REFUSED)
def test_a_bad_observation_is_refused_with_its_value(space, given, value):
    for form in FORMS:
        assert_refused(form, value, space, obs=given)
    with pytest.raises(UsageError, match=re.escape(value)):
        policy_for(space).sample(given)


@pytest.mark.parametrize(
    "odd", [{"obs": np.array([0.25, 1.0])}, {"truncated": {"t": 0.25}}, {"info": 0.25}]
)
def test_workers_refuse_alike(odd):
    assert_refused("workers", "0.25", BYTES, **odd)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("odd", "value"),
    [
        ({"terminated": np.array([False, False])}, "[False, False]"),
        ({"terminated": "False"}, "'False'"),
        ({"terminated": 0.5}, "0.5"),
        ({"truncated": {"t": 2}}, "{'t': 2}"),
        ({"truncated": {}}, "{}"),
        ({"info": "running"}, "'running'"),
        ({"info": [1]}, "[1]"),
        ({"reward": "1.5"}, "'1.5'"),
        ({"reward": 1e39}, "1e+39"),
        ({"reward": 1j}, "1j"),
    ],
)
def test_a_bad_flag_info_or_reward_is_refused_with_its_value(form, odd, value):
    assert_refused(form, value, **odd)


@pytest.mark.parametrize(("done", "info"), [("no", {}), (True, "no")])
def test_the_old_gyms_four_values_are_read_alike(done, info):
    with pytest.raises(UsageError, match=r"env 0 at step 2 must be .*, not 'no'"):
        play(wrap_env(Odd(result=(np.zeros(2), 1.0, done, info)), "gym"), 2)


@pytest.mark.parametrize("form", FORMS)
def test_truth_values_of_any_type_and_a_missing_info_are_taken(form):
    for true in (1, 1.0, np.True_, np.array(True), np.array([1]), torch.tensor([True])):
        assert second_step(form, terminated=true, info=None)[2:] == [True, False]
    for false in (0, None, np.False_, np.array([False])):
        assert second_step(form, truncated=false, info=[], reset_info=None)[2:] == [False, False]
    assert second_step(form, reward=GRADED[1:])[1] == 2


@pytest.mark.parametrize("form", FORMS[:4])
@pytest.mark.parametrize(("result", "value"), [(None, "None"), ((1, 2, 3), "3 values")])
def test_a_step_of_another_form_is_refused(form, result, value):
    assert_refused(form, f"step returned {value}", result=result)


@pytest.mark.parametrize(("result", "value"), [(None, "NoneType"), ((1, 2, 3, 4), "got 4")])
def test_it_is_also_refused_under_a_wrapper_that_fails_on_it(result, value):
    env = wrap_env([gymnasium.wrappers.TimeLimit(each, 9) for each in (Odd(), Odd(result=result))])
    with pytest.raises(UsageError, match=f"step of env 1 at step 2 has the wrong form: .*{value}"):
        play(env, 2)


@pytest.mark.parametrize("form", FORMS)
def test_the_info_of_a_reset_must_be_a_dict(form):
    with pytest.raises(UsageError, match=r"info of .*env \d after reset must be a dict, not 'go'"):
        second_step(form, reset_info="go")


def test_a_mask_method_changes_nothing_about_it():
    def masked(**odd):
        env = Odd(**odd)
        env.action_masks = lambda: [True, False]
        return wrap_env(env)

    assert play(masked(info=None, reset_info=None), 2)[0][0][1]["next"][1] == [True, False]
    with pytest.raises(UsageError, match="env 0 at step 2 must be a dict, not 'running'"):
        play(masked(info="running"), 2)


class Simulator(VectorEnv):
    """Three rows of bytes in tensors. The last row ends at once, and `odd` replaces fields."""

    num_envs, single_observation_space, single_action_space = 3, BYTES, spaces.Discrete(2)

    def __init__(self, device, **odd):
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.tensor = partial(torch.tensor, device=device)
        self.odd = odd

    def reset(self, *, seed=None, options=None):
        return self.tensor([[0, 0]] * 3), {}

    def step(self, actions):
        usual = {"obs": [[1, 1]] * 3, "reward": [1.0] * 3, "ends": [0, 0, 1], "final": [[2, 2]] * 3}
        obs, reward, ends, final = map(self.tensor, (usual | self.odd).values())
        return obs, reward, ends, ends * 0, {"final_obs": final}


@DEVICES
@pytest.mark.parametrize(
    ("odd", "message"),
    [
        ({"obs": [[1, 1], [1, 0.5], [1, 1]]}, "value 0.5 of env 1 at step 1"),
        ({"obs": [[1, 1], [1, 1], [256, 1]]}, "value 256 of env 2 at step 1"),
        ({"final": [[1, 1], [1, 1], [-1, 1]]}, "value -1 of env 2 at step 1"),
        ({"ends": [0, 0.5, 1]}, "terminated of env 1 at step 1 must be True or False, not 0.5"),
        ({"reward": [1, 1]}, r"reward of the env at step 1 .* 3 copies, and is \[1, 1\]"),
    ],
)
def test_tensors_are_read_alike(device, odd, message):
    with pytest.raises(UsageError, match=message):
        play(wrap_env(Simulator(device, **odd)), 1)


@DEVICES
def test_only_the_ended_rows_of_a_final_observation_are_read(device):
    rows, _ = play(wrap_env(Simulator(device, final=[[np.nan, -1], [0.5, 0.5], [7, 8]])), 1)
    assert [row[0]["next"] for row in rows] == [[[1, 1]], [[1, 1]], [[7, 8]]]


def test_a_policy_still_takes_batches():
    assert policy_for(CHOICE).sample(np.array([1, 2])).shape == (2, 1)
    assert policy_for(ONE).sample(np.ones((1, 1))).shape == (1, 1)
    nested = policy_for(spaces.Dict(a=CHOICE, b=PAIR))
    assert nested.sample({"a": [1], "b": [[1, 2]]}).shape == (1, 1)
    assert nested.sample({"a": [1], "b": [1, 2]}).shape == (1,)


def test_a_policy_inside_an_env_does_not_blame_that_envs_observation():
    env, opponent = Odd(), policy_for(PAIR)
    env.step = lambda action: opponent.sample(None)
    with pytest.raises(UsageError, match=r"^obs must be numbers"):
        play(wrap_env(env), 1)


@pytest.mark.parametrize(
    ("space", "given", "message"),
    [
        (BYTES, [0.5, 1], "loses the value 0.5 of env 0 at step 2"),
        (BYTES, None, "env 0 at step 2 must be numbers of shape"),
        (PAIR, [0.5, 1], r"env 0 at step 2 is \[0.5, 1\], which the memory's uint8 cannot hold"),
    ],
)
def test_a_runner_refuses_alike(space, given, message):
    runner = EnvRunner(Odd(space, obs=given), None, FrameMemory(9, (2,), 1, np.uint8), 1)
    runner.step(1)
    with pytest.raises(UsageError, match=message):
        runner.step(1)
