import json
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rltool
from rltool.errors import UsageError
from rltool.storage.checkpoints import Checkpoint
from rltool.trainers import Watcher, evaluate_checkpoint, train
from tests.agents.kit import small_agent, weights
from tests.agents.kit import train as train_agent

SMALL = {"learn_step": 25, "epochs": 1}


def run(folder, env="CartPole-v1", num_envs=2, agent=SMALL, more=(), **trainer):
    env = {"id": env, "num_envs": num_envs} if isinstance(env, str) else env
    trainer = {"timesteps": 200, "eval_episodes": 2, "eval_interval": 0} | trainer
    return train({"run_dir": folder, "env": env, "agent": agent, "trainer": trainer, **dict(more)})


def logged(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def trained_weights(folder):
    return Checkpoint.open(folder).state["policy"]


@pytest.mark.parametrize("num_envs", [1, 3, 8])
def test_intervals_count_timesteps_whatever_the_number_of_envs(num_envs, tmp_path):
    intervals = {"log_interval": 1000, "eval_interval": 3000}
    agent = {"learn_step": 110, "epochs": 1}
    summary = run(
        tmp_path, "tests.envs.fakes:Counter", num_envs, agent, timesteps=10_000, **intervals
    )
    lines = logged(tmp_path)
    assert [line["timesteps"] // 1000 for line in lines] == list(range(1, 11))
    assert [line["timesteps"] // 1000 for line in lines if "eval/return" in line] == [3, 6, 9, 10]
    assert 10_000 <= summary["timesteps"] < 10_000 + num_envs
    assert Checkpoint.open(tmp_path).description["timesteps"] == summary["timesteps"]


def test_curves_have_raw_returns_and_all_that_users_watch(tmp_path):
    run(tmp_path, "tests.envs.fakes:Counter")  # with reward scaling, as by default
    assert {line["episode/return"] for line in logged(tmp_path)} == {6}
    events = EventAccumulator(str(tmp_path)).Reload()
    assert set(events.Tags()["scalars"]) >= {
        *("episode/return", "episode/length", "eval/return", "info/count", "time/steps_per_s"),
        *("loss/policy", "loss/value", "policy/entropy", "policy/kl", "policy/clip_fraction"),
        *("value/explained_variance", "train/learning_rate"),
    }
    assert events.Tags()["tensors"] == ["config", "_hparams_/session_start_info"]


class Untidy(gymnasium.Env):
    """Draws from the global streams, and has observations near 1,000."""

    observation_space, action_space = spaces.Box(990, 1010, (2,)), spaces.Box(-9, 9, (1,))

    def reset(self, *, seed=None, options=None):
        return self.step([0])[0], {}

    def step(self, action):
        observation = np.random.normal(1000, 1, 2).astype(np.float32)
        return observation, float(action[0]), np.random.random() < 0.2, False, {}


UNTIDY = f"{__file__}:Untidy"


@pytest.mark.parametrize(
    "agent", [SMALL, {"_target_": "rltool.agents.TD3", "learning_starts": 150, "batch_size": 8}]
)
def test_how_often_one_evaluates_does_not_change_training(agent, tmp_path):
    run(tmp_path / "never", UNTIDY, agent=agent)
    run(tmp_path / "often", UNTIDY, agent=agent, eval_interval=50)
    torch.testing.assert_close(*map(trained_weights, tmp_path.iterdir()), rtol=0, atol=0)


def test_every_checkpoint_acts_in_a_fresh_process_as_it_did_in_training(tmp_path):
    summary = run(tmp_path, UNTIDY, timesteps=500, eval_interval=100)
    assert trained_weights(tmp_path)["encoder.scaler.mean"].tolist() == pytest.approx(
        [1000] * 2, abs=1
    )
    script = (
        "import sys, rltool\n"
        "action = rltool.load_policy(sys.argv[1]).sample([1000.5, 999.0])\n"
        "assert not {'hydra', 'omegaconf', 'tensorboard', 'gymnasium'} & sys.modules.keys()\n"
        "from rltool.trainers import evaluate_checkpoint\n"
        "returns = [evaluate_checkpoint(path, episodes=2).mean_return for path in sys.argv[1:]]\n"
        "print([action.item(), *returns])"
    )
    command = [sys.executable, "-c", script, str(tmp_path), str(tmp_path / "best")]
    fresh = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    here = rltool.load_policy(tmp_path).sample([1000.5, 999.0]).item()
    assert fresh == pytest.approx([here, summary["mean_return"], summary["best_return"]])


def test_each_evaluation_episode_has_its_own_seed_whatever_the_envs_were(tmp_path):
    results = []
    for name, env in [
        ("one", {"num_envs": 1}),
        ("many", {"num_envs": 5, "vectorization": "async"}),
    ]:
        frozen = SMALL | {"learning_rate": 1e-30}
        run(
            tmp_path / name,
            {"id": "CartPole-v1", **env},
            agent=frozen,
            more={"preprocessor": "none"},
            timesteps=5,
        )
        results.append(evaluate_checkpoint(tmp_path / name, episodes=8, seed=3).returns)
    assert results[0] == results[1]
    assert len(set(results[0])) > 1
    assert evaluate_checkpoint(tmp_path / "one", episodes=3, seed=3).returns == results[0][:3]
    assert evaluate_checkpoint(tmp_path / "one", episodes=7, seed=4).returns != results[0][1:]


def test_an_endless_env_stops_at_the_cap_and_the_result_says_so(tmp_path):
    env = {"id": "tests.envs.fakes:Counter", "kwargs": {"length": 10**6}}
    assert run(tmp_path, env, eval_max_episode_steps=5)["capped_episodes"] == 2
    result = evaluate_checkpoint(tmp_path, episodes=1, deterministic=False).as_dict()
    assert (result["lengths"], result["capped_episodes"], result["deterministic"]) == (
        [10_000],
        1,
        False,
    )


@pytest.mark.parametrize("agent", ["DQN", "TD3"])
def test_deterministic_evaluation_has_no_exploration(agent, tmp_path):
    actions = {"_target_": "gymnasium.spaces.Box", "low": -1, "high": 1, "shape": [1]}
    env = {"id": f"{__file__}:Repeats", "kwargs": {"actions": actions} if agent == "TD3" else {}}
    summary = run(tmp_path, env, agent={"_target_": f"rltool.agents.{agent}"}, timesteps=50)
    assert summary["mean_return"] == 19


class Repeats(gymnasium.Env):
    """Never changes, and pays for each action that is the same as the last."""

    observation_space = spaces.Discrete(1)

    def __init__(self, actions=None):
        self.action_space = actions or spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        self.actions = [None]
        return 0, {}

    def step(self, action):
        self.actions.append(action.item())
        return 0, float(self.actions[-1] == self.actions[-2]), len(self.actions) == 21, False, {}


class Breaks(gymnasium.Env):
    observation_space, action_space = spaces.Dict(vel=spaces.Box(-1, 1, (1,))), spaces.Discrete(2)

    def __init__(self, at=None):
        self.at, self.steps = at, 0

    def reset(self, *, seed=None, options=None):
        return {"vel": np.zeros(1)}, {}

    def step(self, action):
        self.steps += 1
        return {"vel": np.array([np.nan if self.steps == self.at else 0.5])}, 1.0, False, False, {}


@pytest.mark.parametrize("name", ["PPO", "DQN"])
def test_nan_stops_the_run_before_it_reaches_anything(name):
    env = gymnasium.vector.SyncVectorEnv([Breaks] * 3 + [lambda: Breaks(17)])
    agent = small_agent(name, env, learn_step=4)
    with pytest.raises(UsageError, match=r'NaN in obs\["vel"\] of env 3 at step 17'):
        train_agent(agent, env, 1000)
    assert agent.updates > 0
    assert weights(agent).isfinite().all()
    assert agent.policy.encoder.scaler.mean.isfinite().all()


@pytest.mark.parametrize(("hidden", "threads"), [([8], 1), ([800, 800], 2)])
def test_only_a_network_with_many_weights_gets_torchs_threads(hidden, threads, tmp_path):
    class Noting(Watcher):
        def started(self, *_):
            self.threads = torch.get_num_threads()

    config = {"model": {"hidden": hidden}, "env": {"id": "CartPole-v1"}}
    config |= {"threads": 2, "trainer": {"timesteps": 2}, "run_dir": str(tmp_path)}
    assert train(config, watcher := Noting())["threads"] == 2
    assert (watcher.threads, torch.get_num_threads()) == (threads, 1)
