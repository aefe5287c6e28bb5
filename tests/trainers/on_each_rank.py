"""What each of two ranks runs in `test_ranks.py`: it notes facts, and then rank 1 dies."""

import hashlib
import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
import torch
from gymnasium.envs.classic_control import CartPoleEnv

from rltool.agents import MAPPO
from rltool.agents.base.ranks import Ranks, pool_statistics
from rltool.cli import main
from rltool.envs import wrap_env
from rltool.policy import TrainedPolicy
from rltool.preprocessors import BoundingRewardScaler
from rltool.rollouts import collect_rollouts
from tests.agents.kit import copies, small_agent, train
from tests.agents.probes import GAMMA, Probes
from tests.envs.fakes import Counter
from tests.envs.team_fakes import Team

RANK = int(os.environ["RANK"])


class Fatal(Counter):
    def step(self, action):
        if RANK == 1 and self.count == 2:
            os._exit(9)
        return super().step(action)


def facts_of(ppo):
    """What must be the same on every rank."""
    state = ppo.state_dict()
    parts = ("policy", "critic", "optimizer", "value_scaler", "reward_scaler", "state_encoder")
    numbers = [each.numpy().tobytes() for part in parts for each in state.get(part, {}).values()]
    digest = hashlib.sha256(b"".join(numbers)).hexdigest()
    return {"state": digest, "timesteps": ppo.timesteps, "updates": ppo.updates}


def probes():
    env = copies(Probes, 2)
    options = {"learning_rate": 3e-3, "epochs": 4, "target_kl": 0.02, "learn_step": 128}
    options |= {"scheduler": "rltool.schedulers.KLAdaptive", "batch_size": 64, "gamma": GAMMA}
    agent = train(small_agent("PPO", env, **options), env, 6144)
    facts = facts_of(agent) | {"scaled": agent.value_scaler.count.item()}
    facts["actions"] = TrainedPolicy(agent.policy).sample(np.array([5, 6, 7])).tolist()
    collect_rollouts(agent, env, 16)
    return facts, agent.memory["observation"].flatten().tolist()


def team_with_unequal_steps():
    early = Counter(6)
    early.length = 1 if RANK else 6
    env = wrap_env(Team(early=early, late=Counter(6)))
    options = {"learn_step": 6, "batch_size": 2, "epochs": 1, "share_parameters": False}
    team = MAPPO(env.observation_space, env.action_space, seed=0, backend="eager", **options)
    return [facts_of(ppo) for ppo in train(team, env, 24).ppos]


def bounded_reward_scale():
    scaler = BoundingRewardScaler(1, gamma=0, largest_return=1)
    pool_statistics([scaler], Ranks())
    for rewards, is_valid in (([-8.0, 2.0][RANK], True), (4.0, RANK == 1)):
        scaler.update(
            torch.tensor([[rewards]]), torch.tensor([[False]]), torch.tensor([[is_valid]])
        )
    return [scaler.count.item(), scaler.mean.item(), scaler.scale.item()]


class Preempted(CartPoleEnv):
    """Only rank 1 gets the signal."""

    def step(self, action):
        if RANK == 1 and os.environ.pop("PREEMPT", None):
            signal.raise_signal(signal.SIGUSR1)
        return super().step(action)


def stopped_and_resumed(words, folder):
    words = [*words, "env=tests.trainers.on_each_rank:Preempted", "resume=auto"]
    statuses = [main([*words, f"run_dir={folder}/unbroken"])]
    os.environ["PREEMPT"] = "1"
    return statuses + [main([*words, f"run_dir={folder}/resumed"]) for _ in range(3)]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    facts = {"team": team_with_unequal_steps(), "bounded": bounded_reward_scale()}
    facts["probes"], facts["observed"] = probes()
    words = ["train", "trainer.timesteps=64", "env.num_envs=2", "agent.learn_step=8"]
    words += ["trainer.eval_episodes=1", "backend=eager"]
    facts["status"] = main([*words, "env=tests.envs.fakes:Counter", f"run_dir={folder}/whole"])
    facts["resumed"] = stopped_and_resumed(words, folder)
    (folder / f"{RANK}.json").write_text(json.dumps(facts))
    sys.exit(main([*words, "env=tests.trainers.on_each_rank:Fatal", f"run_dir={folder}/cut"]))
