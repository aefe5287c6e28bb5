"""What algorithms share that learn from their latest steps, a rollout, and then drop them."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

from rltool.agents.base.agent import Agent
from rltool.agents.base.components import Components, is_a, setting_of, usual_model
from rltool.agents.base.minibatches import Minibatches
from rltool.errors import UsageError
from rltool.memories import FrameMemory, HindsightMemory
from rltool.models import Head, StochasticHead
from rltool.models.model import usual_head
from rltool.models.recurrent import USUAL_SEQUENCE_LENGTH
from rltool.spaces import ActionCodec, Layout

Batch = TypeVar("Batch")

_MOST_USUAL_MINIBATCHES = 32  # in an epoch


class RolloutAgent(Agent):
    """Builds a policy, and a memory that holds `learn_step` steps of each env or grows to more.

    Its `Settings` have a `learn_step`, which may be None for the usual one.
    """

    default_num_envs: ClassVar[int] = 8
    rollout_timesteps: ClassVar[int] = 1024
    shortest_rollout: ClassVar[int] = 16
    smallest_usual_batch: ClassVar[int] = 0  # set where `batch_size` may be left open
    gains_from_staggering: ClassVar[bool] = True
    usual_scheduler: ClassVar[str] = "rltool.schedulers.Constant"
    settings: Any
    sequence_length = 1  # the steps of one row that stay together in a minibatch

    @classmethod
    def default_components(cls, observations: Layout) -> dict[str, Any]:
        return {
            "model": usual_model(observations),
            "memory": {"_target_": "rltool.memories.RandomMemory"},
            "noise": "it explores by sampling from its policy",
            "preprocessor": {"observations": "standard"},
            "scheduler": {"_target_": cls.usual_scheduler},
        }

    @classmethod
    def check(
        cls, settings: Any, components: Components, observations: Layout, actions: ActionCodec
    ) -> None:
        memory = components.memory
        if is_a(memory, HindsightMemory):
            raise UsageError(
                f"{cls.__name__} learns only from what its policy did for the real goal, and "
                "memory=hindsight replays old steps under other goals.\nUse an off-policy agent: "
                "dqn for discrete actions, sac for continuous ones."
            )
        replays = setting_of(memory, "n_step", 1) > 1 or setting_of(memory, "priorities")
        if replays or setting_of(memory, "recency") or is_a(memory, FrameMemory):
            raise UsageError(
                f"{cls.__name__} learns from its latest steps and then drops them, so priorities, "
                "recency, n-step returns and frame memories do not apply. Leave memory out, or use "
                "an off-policy agent: dqn for discrete actions, sac for continuous ones."
            )

    @classmethod
    def check_memory_size(cls, settings: Any, components: Components) -> None:
        """For an algorithm whose memory holds one rollout, and never more."""
        size, asked = setting_of(components.memory, "memory_size"), settings.learn_step
        if size and asked and size != asked:
            raise UsageError(
                f"{cls.__name__}'s memory holds one rollout, so memory.memory_size ({size}) must "
                f"equal agent.learn_step ({asked}). Set agent.learn_step alone."
            )

    @classmethod
    def usual_learn_step(cls, num_envs: int) -> int:
        return max(cls.shortest_rollout, cls.rollout_timesteps // num_envs)

    def choose_head(self) -> Head:
        return self.own_head(StochasticHead) or usual_head(self.actions)

    def _build_around(self, head: Head) -> None:
        self._build_networks(head)
        size = setting_of(self.components.memory, "memory_size")
        self.learn_step = self.settings.learn_step or size or self.usual_learn_step(self.num_envs)
        self.set_memory(self.learn_step)
        if self.smallest_usual_batch and self.settings.batch_size is None:
            rollout = self.learn_step * self.num_envs
            count = getattr(self.settings, "minibatches", 0)
            usual = math.ceil(rollout / count) if count else self.usual_batch_size(rollout)
            self.settings = replace(self.settings, batch_size=usual)

    @classmethod
    def usual_batch_size(cls, rollout: int) -> int:
        return max(cls.smallest_usual_batch, math.ceil(rollout / _MOST_USUAL_MINIBATCHES))

    def _build_networks(self, head: Head) -> None:
        self.set_policy(head)

    def set_sequence_length(self, asked: int | None) -> None:
        if self.recurrent:
            self.sequence_length = min(asked or USUAL_SEQUENCE_LENGTH, self.learn_step)
        elif asked:
            advice = "Add model=lstm, or leave" if self.can_be_recurrent else "Leave"
            raise UsageError(f"agent.sequence_length is for a recurrent model. {advice} it out.")

    def prepare(self, n_steps: int) -> None:
        """Makes room, so that no step is overwritten before it has been learned from."""
        if (needed := self.memory.steps + n_steps) > self.memory.memory_size:
            self.memory.grow(max(needed, 2 * self.memory.steps))

    def drop_idle_rollout(self) -> bool:
        """Whether the steps held no transition: envs were resetting, or a team's agent was away."""
        self.check_collected()
        if is_idle := not all(self.ranks.each(len(self.memory))):
            self.memory.clear()
        return is_idle

    def drop_misscaled_rollout(self) -> bool:
        """Whether the first rollout showed an image to be no picture, and only served to scale it.

        Weights that had learned from its faint values would meet a hundred times those next.
        """
        memory, columns = self.memory, self.columns
        seen = {self.policy.encoder: columns.observation, self.critic_encoder: columns.of_critic}
        rescaled = [
            encoder.measure_images([memory.where_valid(memory[name]) for name in names])
            for encoder, names in seen.items()
            if encoder.has_unmeasured_images
        ]
        if any(rescaled):
            self.finish_rollout()
        return any(rescaled)

    def minibatches(self, batch_size: int | None = None) -> Minibatches:
        """Of the rollout in the memory. None, or more than a rollout has, makes one of it all."""
        length = self.sequence_length
        whole = math.ceil(max(self.memory.steps, self.learn_step) / length) * length * self.num_envs
        batch_size = max(length, min(batch_size or whole, whole))
        return Minibatches(self.memory["valid"].cpu().numpy(), batch_size, length, self.ranks)

    def shuffled_epochs(
        self, samples: Batch, minibatches: Minibatches, count: int
    ) -> Iterator[Batch]:
        """For each epoch, `samples` as `[minibatches, batch_size, ...]`, ready for `scan`.

        `samples` is a NamedTuple of `[time * rows, ...]` tensors. Its field `mask` is set to 0 on
        padding and to 1 elsewhere.
        """
        return map(self.for_backend, minibatches.epochs(samples, self.generator, count))

    def finish_rollout(self) -> None:
        """Only now may the observation scalers move: learning had to see what acting saw."""
        self.update_scalers(lambda name: self.memory.where_valid(self.memory[name]))
        self.memory.clear()
