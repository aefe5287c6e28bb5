"""Run by test_interfaces.py, in a process that can import the old Gym."""

import gym
import numpy as np
import pytest

from rltool.envs import EnvSettings, canonical_env_id, make_env, wrap_env
from rltool.errors import UsageError
from tests.envs.fakes import Counter
from tests.envs.forms import assert_counts_to_three, column, play
from tests.extras import needs_gymnasium_1_3


class GymCounter(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 9, (1,)), gym.spaces.Discrete(2)

    def __init__(self, reuse=False):
        inner = Counter(9, reuse=reuse)
        self.reset, self.step = inner.reset, inner.step


def limited(reuse=False):
    return gym.wrappers.TimeLimit(GymCounter(reuse), 3)


FORMS = {
    "five values": lambda: limited(reuse=True),
    "four values": lambda: gym.wrappers.StepAPICompatibility(limited(reuse=True), False),
    "vector": lambda: gym.vector.SyncVectorEnv([limited] * 2),
}


@pytest.mark.parametrize("form", FORMS)
def test_only_real_transitions_come_out(form):
    row = play(wrap_env(FORMS[form]()), 6)[0][0]
    assert_counts_to_three(row)
    assert (row[2]["terminated"], row[2]["truncated"]) == (False, True)


@pytest.mark.parametrize("vectorization", ["sync", "async"])
@pytest.mark.parametrize("name", [{"id": "gym/Pendulum-v1"}, {"id": "Taxi-v3", "wrapper": "gym"}])
def test_registered_ids(name, vectorization):
    settings = EnvSettings(
        **name, max_episode_steps=203, vectorization=vectorization, action_masks=False
    )
    with make_env(settings, 2) as env:
        assert column(play(env, 203)[0][1], "truncated", 203) == [False] * 202 + [True]
        assert np.array_equal(env.reset(seed=1)[0], env.reset(seed=1)[0])
        assert (env.time_limit, env.why_no_snapshot) == (203, None)


@needs_gymnasium_1_3  # which dropped this id
def test_an_id_that_only_gym_has_asks_for_its_wrapper():
    with pytest.raises(UsageError, match=r"Add env\.wrapper=gym"):
        make_env(EnvSettings(id=canonical_env_id("Taxi-v3")))


def test_an_id_that_a_file_registers(tmp_path):
    file = tmp_path / "old_ids.py"
    file.write_text("import gym\ngym.register('Old-v0', 'gym.envs.classic_control:PendulumEnv')")
    assert str(make_env(EnvSettings(id=f"{file}:Old-v0", wrapper="gym")).observations) == "Box(3)"
