"""A workload in Stable-Baselines3, whose other defaults are rltool's too."""

from typing import Any

import gymnasium
import stable_baselines3
import torch
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack

from peers.playing import EVALUATION_SEED
from peers.training import Training
from workloads import Workload

_POLICIES = {"mlp": "MlpPolicy", "lstm": "MlpLstmPolicy", "nature-cnn": "CnnPolicy"}


def prepare(work: Workload, seed: int, device: str) -> Training:
    algorithm = getattr(stable_baselines3, work.agent.upper())
    network = {"activation_fn": {"tanh": torch.nn.Tanh, "relu": torch.nn.ReLU}[work.activation]}
    if work.network == "lstm":
        from sb3_contrib import RecurrentPPO

        algorithm = RecurrentPPO
        network |= {"lstm_hidden_size": work.lstm_size, "enable_critic_lstm": True}
    return training_of(algorithm, network, work, seed, device)


def training_of(
    algorithm: Any, network: dict[str, Any], work: Workload, seed: int, device: str
) -> Training:
    replay = {
        "buffer_size": work.memory_size,
        "learning_starts": work.learning_starts,
        "train_freq": work.train_every,
    }
    settings = {
        "ppo": {"n_steps": work.rollout, "n_epochs": work.epochs},
        "dqn": replay | {"target_update_interval": work.target_every},
        "sac": replay,
    }
    model = algorithm(
        _POLICIES[work.network],
        _make_env(work, work.num_envs, seed),
        policy_kwargs=network | {"net_arch": work.hidden},
        learning_rate=work.learning_rate,
        batch_size=work.batch_size,
        seed=seed,
        device=device,
        **settings[work.agent],
    )

    def mean_return() -> float:
        env = _make_env(work, work.episodes, EVALUATION_SEED)
        return float(evaluate_policy(model, env, work.episodes, deterministic=True)[0])

    return Training(lambda: model.learn(work.timesteps), mean_return)


def _make_env(work: Workload, count: int, seed: int) -> VecEnv:
    if work.network != "nature-cnn":
        return make_vec_env(work.env, count, seed)
    import ale_py

    gymnasium.register_envs(ale_py)
    # The wrappers skip frames, so the game itself must not.
    return VecFrameStack(make_atari_env(work.env, count, seed, env_kwargs={"frameskip": 1}), 4)
