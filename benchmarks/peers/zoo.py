"""Stable-Baselines3 until an env is solved.

The settings are RL Baselines3 Zoo's, https://github.com/DLR-RM/rl-baselines3-zoo
"""

from typing import Any

import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import EvalCallback, StopTrainingOnRewardThreshold
from stable_baselines3.common.env_util import make_vec_env

from peers.playing import EVALUATION_SEED


def solve(
    env: str, target: float, timesteps: int, interval: int, episodes: int, seed: int, threads: int
) -> dict[str, Any]:
    torch.set_num_threads(threads)
    model = {"CartPole-v1": _cartpole, "Pendulum-v1": _pendulum}[env](seed)
    evaluations = EvalCallback(
        make_vec_env(env, episodes, EVALUATION_SEED),
        callback_on_new_best=StopTrainingOnRewardThreshold(target),
        n_eval_episodes=episodes,
        eval_freq=max(1, interval // model.n_envs),
    )
    model.learn(timesteps, evaluations)
    return {"timesteps": model.num_timesteps, "mean_return": float(evaluations.last_mean_reward)}


def _cartpole(seed: int) -> PPO:
    return PPO(
        "MlpPolicy",
        make_vec_env("CartPole-v1", 8, seed),
        n_steps=32,
        batch_size=256,
        n_epochs=20,
        gamma=0.98,
        gae_lambda=0.8,
        learning_rate=lambda share_left: 1e-3 * max(share_left, 0),
        clip_range=lambda share_left: 0.2 * max(share_left, 0),
        seed=seed,
        device="cpu",
    )


def _pendulum(seed: int) -> SAC:
    return SAC("MlpPolicy", "Pendulum-v1", learning_rate=1e-3, seed=seed, device="cpu")
