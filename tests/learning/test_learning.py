"""Whole runs, on seeds that played no part in choosing any setting."""

import json
from pathlib import Path
from statistics import median

import pytest

from rltool.config.jobs import compose_job
from rltool.trainers import evaluate_checkpoint, train
from tests.extras import needs_box2d, needs_dm_control, needs_gymnasium_1_3

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"
TASKS, PROBES = "env=tests.learning.tasks:", "env=tests.agents.probes:"
HIDDEN_VELOCITY = f"env={EXAMPLES}/hidden_velocity.py:HiddenVelocity"
SEEDS = (101, 102, 103)


def final_return(command, folder, seed=SEEDS[0]):
    """The last checkpoint's mean over 100 episodes."""
    fixed = ["trainer.eval_interval=0", "trainer.eval_episodes=100", f"seed={seed}"]
    summary = train(compose_job([*command.split(), *fixed, f"run_dir={folder}/{seed}"]).config)
    print(f"{command} seed={seed}: {summary['mean_return']:.2f} in {summary['train_s']:.0f} s")
    return summary["mean_return"]


@pytest.mark.parametrize(
    ("command", "target"),
    [
        ("agent=ppo env=CartPole-v1", 475),
        ("agent=ppo env=Acrobot-v1 trainer.timesteps=4e5", -90),
        ("agent=ppo env=Pendulum-v1", -200),
        pytest.param("agent=ppo env=LunarLander-v3", 230, marks=needs_box2d),
        (f"agent=ppo {HIDDEN_VELOCITY}", 475),
        ("agent=a2c env=CartPole-v1", 475),
        ("agent=trpo env=CartPole-v1", 490),
        ("agent=cem env=CartPole-v1", 400),
        ("agent=rpo env=Pendulum-v1", -200),
        ("agent=dqn env=CartPole-v1", 475),
        ("agent=ddqn env=Acrobot-v1", -95),
        ("agent=sac env=Pendulum-v1", -180),
        ("agent=td3 env=Pendulum-v1", -180),
        ("agent=ddpg env=Pendulum-v1", -180),
        pytest.param("agent=q_learning env=Taxi-v4", 7.5, marks=needs_gymnasium_1_3),
        pytest.param("agent=sarsa env=Taxi-v4", 6.5, marks=needs_gymnasium_1_3),
        pytest.param("agent=ppo env=dm_control/cartpole-swingup-v0", 600, marks=needs_dm_control),
        ("agent=mappo env=mpe2/simple_spread_v4", -20),
        ("agent=ippo env=mpe2/simple_spread_v4", -21),
    ],
)
def test_presets(command, target, tmp_path):
    assert median(final_return(command, tmp_path, seed) for seed in SEEDS) >= target


@pytest.mark.parametrize(
    ("command", "target"),
    [
        (f"agent=ppo {TASKS}Reach", -400),
        (f"agent=ppo {TASKS}ReachInSteps", -500),
        (f"agent=ppo {TASKS}Copy", 9.5),
        (f"agent=ppo env={EXAMPLES}/own_env.py:Maze", 0.8),
        (f"agent=dqn {TASKS}ReachInSteps trainer.timesteps=50000", -500),
        (f"agent=dqn env={EXAMPLES}/own_env.py:Maze trainer.timesteps=50000", 0.8),
        (f"agent=sac {TASKS}Reach trainer.timesteps=8000", -400),
        (f"agent=td3 {TASKS}Reach trainer.timesteps=8000", -400),
        (f"agent=ppo {PROBES}Spot trainer.timesteps=6000", 0.9),
        (f"agent=dqn {PROBES}Spot trainer.timesteps=5000", 0.9),
        (f"model=lstm {PROBES}Cue", 0.95),
        (f"model=gru {PROBES}Cue", 0.95),
        (f"model=rnn {PROBES}Cue trainer.timesteps=200000 scheduler=linear", 0.95),
        (f"model=lstm {HIDDEN_VELOCITY} preset=none trainer.timesteps=200000", 475),
    ],
)
def test_defaults(command, target, tmp_path):
    assert final_return(command, tmp_path) >= target


def test_dqn_learns_combinations_of_switches_at_a_falling_rate(tmp_path):
    """The episode's end cannot be seen coming, so targets vary far more than actions' values."""
    command = f"agent=dqn {TASKS}Copy trainer.timesteps=50000 scheduler=linear"
    assert median(final_return(command, tmp_path, seed) for seed in SEEDS) >= 9.5


@pytest.mark.parametrize("seed", [201, 202, 203])
def test_ppo_learns_a_grid_of_small_codes(seed, tmp_path):
    """With sampled actions, as RL Baselines3 Zoo scores MiniGrid: a greedy policy can loop."""
    pytest.importorskip("minigrid")
    env = "env=MiniGrid-DoorKey-5x5-v0 env.wrappers=[minigrid.wrappers.ImgObsWrapper]"
    final_return(f"{env} trainer.timesteps=60000", tmp_path, seed)
    sampled = evaluate_checkpoint(tmp_path / str(seed), episodes=100, deterministic=False)
    assert sampled.mean_return >= 0.9


def test_the_cue_cannot_be_named_without_a_memory(tmp_path):
    assert final_return(f"model=mlp {PROBES}Cue", tmp_path) < 0.3


@pytest.mark.parametrize("agent", ["amp", "ppo"])
def test_the_style_reward_alone_makes_the_skater_circle(agent, tmp_path):
    final_return(f"agent={agent} env={EXAMPLES}/amp_circle.py:Skater", tmp_path)
    last = json.loads(next(tmp_path.glob("*/metrics.jsonl")).read_text().splitlines()[-1])
    circles = last["info/off_circle"] < 0.1 and abs(last["info/turn"] - 0.2) < 0.05
    assert circles == agent.startswith("amp")
