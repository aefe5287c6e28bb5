"""A workload in skrl, on PyTorch."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
import skrl
import torch
from skrl.agents.torch import dqn, ppo, sac
from skrl.envs.wrappers.torch import wrap_env
from skrl.memories.torch import RandomMemory
from skrl.trainers.torch import SequentialTrainer
from skrl.utils import set_seed
from skrl.utils.model_instantiators.torch import (
    categorical_model,
    deterministic_model,
    gaussian_model,
)

from peers.playing import mean_return
from peers.training import Training
from workloads import Workload


def prepare(work: Workload, seed: int, device: str) -> Training:
    skrl.config.torch.device = device
    set_seed(seed)
    if work.num_envs > 1:
        env = wrap_env(gymnasium.make_vec(work.env, work.num_envs, "sync"), verbose=False)
    else:
        env = wrap_env(gymnasium.make(work.env), verbose=False)
    spaces = {
        "observation_space": env.observation_space,
        "action_space": env.action_space,
        "device": device,
    }
    agent = {"ppo": ppo.PPO, "dqn": dqn.DQN, "sac": sac.SAC}[work.agent](
        models=_models(work, spaces),
        memory=RandomMemory(
            memory_size=work.rollout or work.memory_size, num_envs=work.num_envs, device=device
        ),
        cfg=_settings(work),
        **spaces,
    )
    steps_per_env = work.timesteps // work.num_envs
    settings = {"timesteps": steps_per_env, "headless": True, "disable_progressbar": True}

    @torch.no_grad()
    def act(observations: np.ndarray) -> np.ndarray:
        network = agent.models["q_network" if work.agent == "dqn" else "policy"]
        output, _ = network.compute({"observations": torch.tensor(observations).float()})
        return (output.argmax(-1) if _is_discrete(spaces) else output).numpy()

    trainer = SequentialTrainer(env=env, agents=agent, cfg=settings)
    return Training(trainer.train, lambda: mean_return(work, act))


def _is_discrete(spaces: dict[str, Any]) -> bool:
    return isinstance(spaces["action_space"], gymnasium.spaces.Discrete)


def _models(work: Workload, spaces: dict[str, Any]) -> dict[str, Any]:
    def mlp(kind: Callable[..., Any], inputs: str, outputs: str) -> Any:
        layers = {"layers": work.hidden, "activations": work.activation}
        return kind(network=[{"name": "mlp", "input": inputs, **layers}], output=outputs, **spaces)

    if work.agent == "dqn":
        names = ["q_network", "target_q_network"]
        return {name: mlp(deterministic_model, "OBSERVATIONS", "ACTIONS") for name in names}
    if work.agent == "ppo":
        kind = categorical_model if _is_discrete(spaces) else gaussian_model
        return {
            "policy": mlp(kind, "OBSERVATIONS", "ACTIONS"),
            "value": mlp(deterministic_model, "OBSERVATIONS", "ONE"),
        }
    # Its SAC does not squash actions, so the mean at least is kept within their bounds.
    bound = float(spaces["action_space"].high.max())
    policy = mlp(gaussian_model, "OBSERVATIONS", f"{bound} * tanh(ACTIONS)")
    names = ["critic_1", "critic_2", "target_critic_1", "target_critic_2"]
    pair = "concatenate([OBSERVATIONS, ACTIONS])"
    return {"policy": policy} | {name: mlp(deterministic_model, pair, "ONE") for name in names}


def _settings(work: Workload) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "learning_rate": work.learning_rate,
        "experiment": {"write_interval": 0, "checkpoint_interval": 0},
    }
    if work.agent == "ppo":
        return settings | {
            "rollouts": work.rollout,
            "learning_epochs": work.epochs,
            "mini_batches": work.rollout * work.num_envs // work.batch_size,
            # Where its defaults differ from the other tools'.
            "value_clip": 0.0,
            "value_loss_scale": 0.5,
            "time_limit_bootstrap": True,
        }
    settings |= {
        "batch_size": work.batch_size,
        "learning_starts": work.learning_starts,
        "random_timesteps": work.learning_starts,
    }
    if work.agent == "dqn":
        settings |= {
            "update_interval": work.train_every,
            "target_update_interval": work.target_every // work.train_every,  # it counts updates
            "polyak": 1.0,
            "exploration_scheduler": lambda step, steps: max(0.05, 1 - 0.95 * step / (steps / 10)),
        }
    return settings
