"""Stable-Baselines3 as its own quick start has it: one env, and no setting but the seed."""

import stable_baselines3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from learning import tasks
from peers.playing import EVALUATION_ENVS, EVALUATION_SEED


def final_return(agent: str, task: str, timesteps: int, episodes: int, seed: int) -> float:
    torch.set_num_threads(1)
    algorithm, env = getattr(stable_baselines3, agent.upper()), getattr(tasks, task, task)
    model = algorithm("MlpPolicy", make_vec_env(env, 1, seed), seed=seed, device="cpu")
    model.learn(timesteps)
    envs = make_vec_env(env, EVALUATION_ENVS, EVALUATION_SEED * seed)
    return float(evaluate_policy(model, envs, episodes, deterministic=True)[0])
