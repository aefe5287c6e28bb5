"""What the agents' tests share: every agent at a small size, and a loop to train it."""

import gymnasium
import torch

from rltool import agents
from rltool.envs.adapters.serial import SerialEnvs
from rltool.rollouts import collect_rollouts
from rltool.trainers import SequentialTrainer

ON_POLICY = ["PPO", "A2C", "TRPO"]
DISCRETE = [*ON_POLICY, "CEM", "DQN", "DDQN", "Rainbow", "QRDQN", "PQN", "QLearning", "SARSA"]
CONTINUOUS = [*ON_POLICY, "CEM", "RPO", "DDPG", "TD3", "SAC", "TQC", "CrossQ", "XQC"]
OFF_POLICY = ["DQN", "DDQN", "Rainbow", "QRDQN", "DDPG", "TD3", "SAC", "TQC", "CrossQ", "XQC"]
TABULAR = ["QLearning", "SARSA"]

_REPLAY = {"learning_starts": 32, "batch_size": 16, "memory": {"memory_size": 500}}
_SMALL = {
    "PPO": {"learn_step": 32, "epochs": 2, "batch_size": 32},
    "RPO": {"learn_step": 32, "epochs": 2, "batch_size": 32},
    "TRPO": {"learn_step": 32, "epochs": 2, "batch_size": 32},
    "PQN": {"learn_step": 32, "epochs": 2, "batch_size": 32},
    "CEM": {"episodes": 4},
    **dict.fromkeys(OFF_POLICY, _REPLAY),
}


def copies(make, count):
    return SerialEnvs([make() for _ in range(count)])


def small_agent(name, env, **options):
    """Quick to run, and not meant to learn well."""
    if isinstance(env, gymnasium.vector.VectorEnv):
        spaces = env.single_observation_space, env.single_action_space
    else:
        spaces = env.observation_space, env.action_space
    usual = {"seed": 0, "num_envs": getattr(env, "num_envs", 1), **_SMALL.get(name, {})}
    if name not in TABULAR and "models" not in options:
        usual["model"] = {"hidden": [16]}
    return getattr(agents, name)(*spaces, **usual | options)


def train(agent, env, timesteps):
    SequentialTrainer(env, agent, {"timesteps": timesteps}).train()
    return agent


def learn_rounds(agent, env, rounds):
    for _ in range(rounds):
        collect_rollouts(agent, env)
        metrics = agent.learn()
    return metrics


def weights(agent):
    parts = [part for model in agent.models.values() for part in model.parameters()]
    return torch.cat([part.detach().flatten().cpu() for part in parts])
