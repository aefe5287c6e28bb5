"""The work that every tool is given. rltool's side of it is conf/experiment/bench/<name>.yaml.

All tools use float32, Adam, and Gymnasium's or ALE's own env code, vectorized as each does it best.
Policy and critic are separate networks, but for the Nature CNN, which they share. PPO runs every
epoch, with advantages normalized and gradients clipped. DQN's epsilon falls from 1 to 0.05 over the
first tenth. SAC has two critics and a learned temperature, and updates everything at every step.
Nothing is evaluated or saved inside the timed loop. The exception is rejax, whose envs are rewrites
in JAX.
"""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self


@dataclass(frozen=True, kw_only=True)
class Workload:
    name: str
    peers: list[str]
    agent: str
    env: str
    num_envs: int
    timesteps: int
    network: str
    lstm_size: int = 0
    hidden: list[int]
    activation: str
    batch_size: int
    learning_rate: float
    # PPO
    rollout: int = 0
    epochs: int = 0
    # DQN and SAC
    memory_size: int = 0
    learning_starts: int = 0
    train_every: int = 0
    target_every: int = 0
    is_compiled: bool = False  # whether each tool has its own compiled form of the env

    @property
    def updates(self) -> int:
        """The gradient steps of the whole run."""
        if self.agent == "ppo":
            return self.timesteps * self.epochs // self.batch_size
        return (self.timesteps - self.learning_starts) // self.train_every

    @property
    def episodes(self) -> int:
        """How many are played, after the clock has stopped, to tell the return reached."""
        return 1 if self.network == "nature-cnn" else 10

    @property
    def most_updates(self) -> int:
        """What rltool may take, which is never less work than the peers do.

        It does not count a step that a vector env spends on a reset, so PPO can need up to a tenth
        more rollouts for the same timesteps, and a short one at the end.
        """
        if self.agent != "ppo":
            return self.updates
        one_rollout = replace(self, timesteps=self.rollout * self.num_envs)
        return self.updates + self.updates // 10 + one_rollout.updates

    def compiled(self) -> Self:
        return replace(self, is_compiled=True)

    def scaled(self, factor: float) -> Self:
        """Longer or shorter, in whole rounds of collecting and learning, and never without one."""
        stride = self.num_envs * (self.rollout or self.train_every)
        rounds = max(1, round((self.timesteps - self.learning_starts) * factor / stride))
        return replace(self, timesteps=self.learning_starts + rounds * stride)


WORKLOADS = {
    name: Workload(name=name, **settings)
    for name, settings in json.loads(Path(__file__).with_suffix(".json").read_text()).items()
}
