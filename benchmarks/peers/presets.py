"""Stable-Baselines3 with the settings of an rltool run, as far as it has them.

It has no double or dueling DQN, no layer norm, and no scaler for values.
"""

import runpy
from typing import Any

import numpy as np
import sb3_contrib
import stable_baselines3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.vec_env import VecNormalize, sync_envs_normalization

from peers.playing import EVALUATION_ENVS, EVALUATION_SEED

Config = dict[str, Any]

_THEIR_NAMES = {
    "gamma": "gamma",
    "gae_lambda": "gae_lambda",
    "batch_size": "batch_size",
    "clip_range": "clip_range",
    "value_weight": "vf_coef",
    "entropy_weight": "ent_coef",
    "max_grad_norm": "max_grad_norm",
    "normalize_advantages": "normalize_advantage",
    "max_kl": "target_kl",
    "solver_steps": "cg_max_steps",
    "damping": "cg_damping",
    "learning_starts": "learning_starts",
    "tau": "tau",
}


def final_return(agent: str, config: Config, seed: int) -> float:
    torch.set_num_threads(1)
    env, scalers = config["env"], config["preprocessor"]
    file, _, name = env["id"].rpartition(":")
    maker = runpy.run_path(file)[name] if file else name

    def envs(count: int, seed: int, training: bool) -> VecNormalize:
        return VecNormalize(
            make_vec_env(maker, count, seed),
            training,
            norm_obs=bool(scalers["observations"]),
            norm_reward=bool(scalers["rewards"]),
            gamma=config["agent"]["gamma"],
        )

    training = envs(env["num_envs"], seed, training=True)
    algorithm = getattr(sb3_contrib if agent == "TRPO" else stable_baselines3, agent)
    settings = _settings(agent, config, training.action_space.shape)
    policy = "MlpPolicy"
    if _class_name(config["model"]) == "LSTM":
        algorithm, policy = sb3_contrib.RecurrentPPO, "MlpLstmPolicy"
        settings["policy_kwargs"]["lstm_hidden_size"] = config["model"]["size"]
    model = algorithm(policy, training, seed=seed, device="cpu", **settings)
    model.learn(config["trainer"]["timesteps"])
    evaluation = envs(EVALUATION_ENVS, EVALUATION_SEED * seed, training=False)
    sync_envs_normalization(training, evaluation)
    return float(evaluate_policy(model, evaluation, config["trainer"]["eval_episodes"])[0])


def _settings(agent: str, config: Config, action_shape: tuple[int, ...]) -> Config:
    own, model = config["agent"], config["model"]
    settings = {theirs: own[ours] for ours, theirs in _THEIR_NAMES.items() if own.get(ours)}
    rate = own["learning_rate"]
    settings["learning_rate"] = {
        "Constant": rate,
        "Linear": lambda share_left: rate * max(share_left, 0),
        "Settling": lambda share_left: rate * min(max(2 * share_left, 0), 1),
    }[_class_name(config["scheduler"])]
    activation = {"tanh": torch.nn.Tanh, "relu": torch.nn.ReLU}[model["activation"]]
    settings["policy_kwargs"] = {"net_arch": model["hidden"], "activation_fn": activation}
    if own.get("gsde_steps"):
        settings |= {"use_sde": True, "sde_sample_freq": own["gsde_steps"]}
    if agent in ("A2C", "PPO", "TRPO"):
        return settings | _on_policy(agent, own)
    return settings | _off_policy(agent, config, action_shape)


def _on_policy(agent: str, own: Config) -> Config:
    epochs = {"PPO": "n_epochs", "TRPO": "n_critic_updates"}.get(agent)
    particular = {epochs: own["epochs"]} if epochs else {"use_rms_prop": False}
    return {"n_steps": own["learn_step"]} | particular


def _off_policy(agent: str, config: Config, action_shape: tuple[int, ...]) -> Config:
    own, memory, noise = config["agent"], config["memory"], config["noise"]
    learn_step = own["learn_step"] or max(1, round(1 / own["updates_per_timestep"]))
    settings = {
        "train_freq": learn_step,
        "gradient_steps": round(learn_step * own["updates_per_timestep"]),
        "buffer_size": memory["memory_size"] or 1_000_000,
        "n_steps": memory["n_step"],
    }
    if agent == "SAC":
        return settings | {"ent_coef": f"auto_{own['temperature']}"}
    if agent == "DQN":
        settings["target_update_interval"] = own["target_interval"] or 250
        return settings | {"exploration_final_eps": noise["final_epsilon"]}
    zeros = np.zeros(action_shape)
    if _class_name(noise) == "GaussianNoise":
        return settings | {"action_noise": NormalActionNoise(zeros, zeros + noise["std"])}
    walk = OrnsteinUhlenbeckActionNoise(zeros, zeros + noise["sigma"], noise["theta"], dt=1)
    return settings | {"action_noise": walk}


def _class_name(part: Config) -> str:
    return part["_target_"].rpartition(".")[2]
