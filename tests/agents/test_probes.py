"""A faulty agent still solves CartPole, so every agent must also learn these known values."""

import functools

import numpy as np
import pytest

from rltool import agents
from rltool.policy import TrainedPolicy
from tests.agents.kit import copies, train
from tests.agents.probes import GAMMA, Probes

NETWORK = {"model": {"hidden": [32]}, "scheduler": "rltool.schedulers.Linear"}
ROLLOUTS = NETWORK | {"learning_rate": 1e-2, "learn_step": 64}
REPLAY = NETWORK | {"learning_rate": 1e-2, "batch_size": 64, "learning_starts": 500}
ACTOR_CRITIC = REPLAY | {"tau": 0.1, "updates_per_timestep": 0.5}
RECURRENT = {"recurrent": True, "model": {"size": 16, "hidden": []}, "sequence_length": 4}
CATEGORICAL = {"critic_head": "categorical", "value_range": [-3, 3], "atoms": 25}
QUANTILE = {"critic_head": "quantile", "atoms": 8}
COLD = {"temperature": 0.01, "learn_temperature": False}
TABLE = {"scheduler": "rltool.schedulers.Linear", "noise": {"final_epsilon": 0.1}}

# By name: the class, whether actions are continuous, the timesteps, and the options.
CASES = {
    "ppo": ("PPO", False, 6000, ROLLOUTS),
    "ppo-continuous": ("PPO", True, 8000, ROLLOUTS),
    "ppo-shared-unscaled": (
        "PPO",
        False,
        6000,
        ROLLOUTS | {"shared_network": True, "preprocessor": "none"},
    ),
    "ppo-lstm": ("PPO", False, 6000, ROLLOUTS | RECURRENT),
    "ppo-gsde": ("PPO", True, 8000, ROLLOUTS | {"gsde_steps": 4}),
    "rpo": ("RPO", True, 12000, ROLLOUTS | {"mean_noise": 0.05}),
    "a2c": ("A2C", False, 12000, ROLLOUTS | {"learn_step": 8}),
    "a2c-continuous": ("A2C", True, 20000, ROLLOUTS | {"learn_step": 8, "learning_rate": 2e-2}),
    "trpo": ("TRPO", False, 8000, ROLLOUTS | {"max_kl": 0.1, "damping": 0.01}),
    "cem": ("CEM", False, 8000, NETWORK | {"learning_rate": 1e-2}),
    "dqn": ("DQN", False, 5000, REPLAY | {"target_interval": 50}),
    "dqn-n-step": ("DQN", False, 5000, REPLAY | {"tau": 0.1, "memory": {"n_step": 3}}),
    "ddqn-dueling-prioritized": (
        "DDQN",
        False,
        5000,
        REPLAY | {"tau": 0.1, "dueling": True, "memory": {"priorities": True}},
    ),
    "dqn-frames": (
        "DQN",
        False,
        5000,
        REPLAY
        | {"tau": 0.1, "memory": {"_target_": "rltool.memories.FrameMemory", "history_len": 1}},
    ),
    "dqn-categorical": ("DQN", False, 5000, REPLAY | CATEGORICAL | {"tau": 0.1}),
    "dqn-quantile": ("DDQN", False, 5000, REPLAY | QUANTILE | {"tau": 0.1, "dueling": True}),
    "rainbow": ("Rainbow", False, 5000, REPLAY | {"tau": 0.1}),
    "qrdqn": ("QRDQN", False, 5000, REPLAY | {"tau": 0.1, "atoms": 8}),
    "pqn": ("PQN", False, 6000, ROLLOUTS),
    "pqn-lstm": ("PQN", False, 16000, ROLLOUTS | RECURRENT),
    "td3-quantile": ("TD3", True, 4000, ACTOR_CRITIC | QUANTILE),
    "sac-categorical-batch-norm": (
        "SAC",
        True,
        4000,
        ACTOR_CRITIC
        | CATEGORICAL
        | COLD
        | {"critic_model": {"hidden": [32, 32], "norm": "batch", "unit_weights": True}},
    ),
    "ppo-layer-norm-residual": (
        "PPO",
        False,
        6000,
        ROLLOUTS | {"model": {"hidden": [32], "norm": "layer", "residual_blocks": 1}},
    ),
    "ppo-batch-norm": ("PPO", False, 6000, ROLLOUTS | {"model": {"hidden": [32], "norm": "batch"}}),
    "ddpg": ("DDPG", True, 4000, ACTOR_CRITIC),
    "td3": ("TD3", True, 4000, ACTOR_CRITIC | {"preprocessor": "standard"}),
    "sac": ("SAC", True, 4000, ACTOR_CRITIC | COLD),
    "sac-gsde": ("SAC", True, 4000, ACTOR_CRITIC | COLD | {"gsde_steps": 4}),
    "tqc": ("TQC", True, 4000, ACTOR_CRITIC | COLD | {"atoms": 8, "dropped_quantiles": 1}),
    "crossq": ("CrossQ", True, 4000, REPLAY | COLD),
    "xqc": ("XQC", True, 4000, ACTOR_CRITIC | {"target_entropy": -2}),
    "q_learning": ("QLearning", False, 4000, TABLE),
    "sarsa": ("SARSA", False, 4000, TABLE),
}


@functools.cache
def trained(case):
    name, continuous, timesteps, options = CASES[case]
    env = copies(lambda: Probes(continuous, options.get("recurrent", False)), 4)
    spaces = env.observation_space, env.action_space
    agent = getattr(agents, name)(*spaces, num_envs=4, seed=0, gamma=GAMMA, **options)
    return train(agent, env, timesteps)


@pytest.mark.parametrize("case", CASES)
def test_learned_values_and_actions(case):
    agent = trained(case)
    actions = TrainedPolicy(agent.policy).sample(np.array([5, 6, 7]))
    if CASES[case][1]:
        assert actions[:, 0] == pytest.approx([0.5, -0.5, 0.5], abs=0.25)
    else:
        assert actions.tolist() == [1, 0, 1]
    if case == "cem":  # it has no values
        return

    values = agent.estimate_values(np.arange(9))
    assert values[0] == pytest.approx(1, abs=0.1), "constant reward"
    assert values[1:3] == pytest.approx([-1, 1], abs=0.1), "reward by observation"
    assert values[3] == pytest.approx(0.8, abs=0.1), "delayed reward"
    assert values[5] == pytest.approx(1, abs=0.15), "reward by action"
    assert values[6:8] == pytest.approx([1, 1], abs=0.15), "reward by both"
    # Taken for a terminal state, it would be 0.9 at most.
    assert values[8] == pytest.approx(2.5, abs=0.2), "time limit"
