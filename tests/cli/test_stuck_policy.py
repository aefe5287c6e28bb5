import json

import gymnasium
import numpy as np
import pytest

from rltool.cli import main


class Revolving(gymnasium.Env):
    """It looks the same at each step, and pays for a change of action or for none."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, pays_for_change=True):
        self.pays_for_change = pays_for_change

    def reset(self, *, seed=None, options=None):
        self.actions = []
        return np.float32([0]), {}

    def step(self, action):
        self.actions.append(int(action))
        is_over, has_changed = len(self.actions) == 4, len(set(self.actions)) > 1
        reward = float(is_over and has_changed == self.pays_for_change)
        return np.float32([0]), reward, is_over, False, {}


@pytest.fixture
def train(tmp_path, monkeypatch, capfd):
    def run(*words):
        budget = ["trainer.timesteps=80", "trainer.eval_interval=0", "backend=eager"]
        env = [f"env={__name__}:Revolving", "env.num_envs=1"]
        assert main(["train", *env, *budget, "run_dir=run", *words]) == 0
        return capfd.readouterr().out

    monkeypatch.chdir(tmp_path)
    return run


def test_a_policy_that_needs_its_noise_gets_advice_that_works(train, tmp_path):
    assert "deterministic=false" in train()
    assert main(["eval", "checkpoint=run", "deterministic=false", "output=sampled.json"]) == 0
    assert json.loads((tmp_path / "sampled.json").read_text())["mean_return"] > 0.5


@pytest.mark.parametrize(
    "word", ["env.kwargs.pays_for_change=false", "eval_env.kwargs.pays_for_change=2", "agent=dqn"]
)
def test_no_advice_where_it_scores_well_plays_another_task_or_cannot_sample(train, word):
    assert "deterministic=false" not in train(word)
