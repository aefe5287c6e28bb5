"""Stable-Baselines3 as its own quick start has it: one env, and no setting but the seed."""

import time
from importlib import import_module
from typing import Any

import stable_baselines3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from peers.playing import EVALUATION_ENVS, EVALUATION_SEED


def final_return(
    agent: str, module: str, task: str, timesteps: int, episodes: int, seed: int
) -> dict[str, Any]:
    torch.set_num_threads(1)
    algorithm = getattr(stable_baselines3, agent.upper())
    env = getattr(import_module(f"learning.{module}"), task)
    model = algorithm("MlpPolicy", make_vec_env(env, 1, seed), seed=seed, device="cpu")
    began_at = time.time()  # the monitor's clock
    model.learn(timesteps)
    train_s = time.time() - began_at
    (monitor,) = model.get_env().envs
    episodes_by_time = zip(monitor.get_episode_times(), monitor.get_episode_rewards(), strict=True)
    built_s = began_at - monitor.t_start
    curve = [(seconds - built_s, float(score)) for seconds, score in episodes_by_time]
    envs = make_vec_env(env, EVALUATION_ENVS, EVALUATION_SEED * seed)
    mean_return, _ = evaluate_policy(model, envs, episodes, deterministic=True)
    return {"return": float(mean_return), "train_s": train_s, "curve": curve}
