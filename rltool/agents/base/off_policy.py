"""What replay-based algorithms share: the warm-up, the update ratio, and sampled minibatches."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from rltool.agents.base import replaying
from rltool.agents.base.agent import Agent
from rltool.agents.base.assembly import AgentSettings
from rltool.agents.base.components import Components, is_a, setting_of
from rltool.agents.base.transitions import Transitions, encode_transitions
from rltool.arrays import Array, Observation, like
from rltool.datasets.dataset import Dataset
from rltool.datasets.memory import DatasetMemory
from rltool.datasets.settings import BatchShare
from rltool.errors import UsageError
from rltool.memories import FrameMemory, HindsightMemory
from rltool.memories.draw import Draw
from rltool.memories.goals import goal_leaves
from rltool.models import Head
from rltool.noises import draw_positive
from rltool.policy.encoder import Features
from rltool.seeding import RandomBlocks, derive_generator
from rltool.settings import Count, Natural, Positive, convert
from rltool.spaces import ActionCodec, Layout


@dataclass(kw_only=True)
class OffPolicySettings(AgentSettings):
    learning_rate: Positive = 1e-3
    batch_size: Count = 256
    """Transitions in a minibatch."""
    learning_starts: Natural = 1000
    """The warm-up: this many timesteps of uniformly random actions, and no updates."""
    updates_per_timestep: Positive = 1.0
    """Gradient steps for each transition collected, whatever the number of envs."""
    learn_step: Count | None = None
    """Steps of each env between bursts of updates. By default, as few as earn one update."""


class OffPolicyAgent(Agent):
    """Builds a policy and a replay memory, and hands the minibatches that are due to `improve`."""

    counters: ClassVar[tuple[str, ...]] = (*Agent.counters, "_scaled_steps", "_asked_updates")
    can_share_memory = True
    needs_bounds: ClassVar[bool] = True  # of continuous actions
    needs_outcomes: ClassVar[bool] = True  # whether a dataset must have rewards and ends
    settings: OffPolicySettings
    dataset: Dataset | None = None
    _logged: DatasetMemory | None = None  # the dataset, where minibatches mix it in

    _USUAL_TRANSITIONS = 1_000_000
    _USUAL_IMAGE_TRANSITIONS = 100_000  # unless a frame memory stores each image once
    _UPDATES_BETWEEN_TARGET_CHECKS = 50
    _BYTES_IN_A_BURST = 2**22
    _TIMESTEPS_BETWEEN_SCALINGS = 500

    @classmethod
    def usual_components(cls) -> dict[str, Any]:
        """The memory, preprocessor and scheduler, to which `default_components` adds the rest."""
        return {
            "memory": {"_target_": "rltool.memories.RandomMemory"},
            "preprocessor": {"observations": "standard", "rewards": "none"},
            "scheduler": {"_target_": "rltool.schedulers.Constant"},
        }

    @classmethod
    def check(
        cls, settings: Any, components: Components, observations: Layout, actions: ActionCodec
    ) -> None:
        if actions.unbounded and cls.needs_bounds:
            raise UsageError(
                f"{cls.__name__} stretches a tanh over the action's bounds, and "
                f"{actions.unbounded[0]} lacks them.\nSupply them with "
                "env.action_bounds=[low,high], or use agent=ppo."
            )
        if is_a(components.memory, HindsightMemory):
            goal_leaves(observations)
            if getattr(settings, "asymmetric_critic", False):
                raise UsageError(
                    "memory=hindsight cannot replace a goal inside the critic's own state.\n"
                    "Leave agent.asymmetric_critic out."
                )
        if is_a(components.memory, FrameMemory) and observations.leaves[0].path:
            raise UsageError(f"memory=frames takes one array, not observations of {observations}.")
        shape = setting_of(components.memory, "state_shape", observations.leaves[0].shape)
        if tuple(shape) != observations.leaves[0].shape:
            raise UsageError(f"The memory is for frames of {tuple(shape)}, not for {observations}.")

    def improve(self, draw: Draw) -> Mapping[str, Array]:
        """The algorithm: a gradient step for each of the minibatches; see `transitions`.

        Returns `[count]` metrics, and `errors` too where `Transitions.weight` is set.
        """
        raise UsageError(f"{type(self).__name__} must define improve(draw), its gradient steps.")

    def _build_around(self, head: Head) -> None:
        self.set_policy(head)
        self.set_replay()

    def set_replay(self) -> None:
        """Builds the memory and what goes with it, for the policy that there is."""
        settings, leaves = self.settings, self.observations.leaves
        is_bulky = self.policy.encoder.image_shapes and self.history_len == 1
        transitions = self._USUAL_IMAGE_TRANSITIONS if is_bulky else self._USUAL_TRANSITIONS
        self.set_memory(max(1, transitions // self.num_envs))
        self.learn_step = settings.learn_step or max(
            1, round(1 / (settings.updates_per_timestep * self.num_envs))
        )
        self.reward_scaler = self.build_scaler(
            "rewards", self.memory.num_envs, self.reward_discount()
        )
        self._scaled_steps = self._asked_updates = 0
        size = self.actions.size if self.actions.continuous else self.policy.head.noise_size
        generator = derive_generator(self.seed, "warm-up")
        self.warm_up = RandomBlocks(generator, draw_positive, (self.num_envs, size))
        batch_bytes = 8 * settings.batch_size * self.history_len * sum(leaf.size for leaf in leaves)
        # Priorities must follow each update.
        self._burst = 1 if self.memory.priorities else max(1, self._BYTES_IN_A_BURST // batch_bytes)

    def reward_discount(self) -> float:
        """That of the returns by whose size a scaler divides the rewards."""
        return self.settings.gamma

    def use_dataset(self, dataset: Dataset, *, share: float = 0.5) -> None:
        """That share of each minibatch comes from the dataset. Ball et al. 2023's RLPD has half."""
        share, size = convert(share, BatchShare, "share"), self.settings.batch_size
        if not 0 < round(share * size) < size:
            raise UsageError(
                f"dataset.share={share:g} of agent.batch_size={size} leaves the data or the "
                "agent's own steps no place in a minibatch."
            )
        self._logged = replaying.memory_of(dataset, self, dataset.valid)
        self.dataset, self._logged_in_batch = dataset, round(share * size)
        if not self.updates:
            replaying.fit_scalers(self, self._logged)

    def use_action_masks(self, masked: bool) -> None:
        if self.dataset is not None and masked != self.policy.masked:
            with_them, without = (
                ("The env", self.dataset.name) if masked else (self.dataset.name, "the env")
            )
            raise UsageError(
                f"{with_them} has action masks, and {without} has none. Learning from both needs "
                "them in both, or in neither."
            )
        super().use_action_masks(masked)

    @property
    def starts_at_random(self) -> bool:
        """Whether the actions of the warm-up are uniformly random ones."""
        return True

    def act(self, observation: Observation, first: Array) -> tuple[Array, ...]:
        if self.timesteps >= self.settings.learning_starts or not self.starts_at_random:
            return self.actor.act(observation, first)
        # The actor runs all the same, because it keeps the history.
        numbers = self.warm_up.next()
        if not self.actions.continuous:
            return self.actor.act(observation, first, numbers)
        _, *extras = self.actor.act(observation, first)
        return like(2 * numbers - 1, first), *extras

    _plain_methods = (act, Agent.record)

    @property
    def warm_up_timesteps(self) -> int:  # type: ignore[override]
        return self.settings.learning_starts

    def learn(self) -> dict[str, float]:
        """Makes the updates that are due, which during the warm-up is none."""
        self.check_collected()
        settings, metrics = self.settings, self.advance_noise()
        earned = max(0, self.timesteps - settings.learning_starts) * settings.updates_per_timestep
        if (due := int(earned + 1e-6) + self._asked_updates) <= self.updates:
            if not self.timesteps and self.memory.num_envs == self.num_envs and len(self.memory):
                raise UsageError(
                    "learn() makes the updates that collected steps have earned, and this agent "
                    "has collected none.\nFor a memory that you filled, call learn_from_memory."
                )
            return metrics

        self.before_updates()
        self.advance_schedule()
        while (count := min(due - self.updates, self._burst)) > 0:
            metrics |= self._update_from_memory(count)
        return metrics

    def learn_from_memory(self, updates: int) -> dict[str, float]:
        """Makes that many updates from what the memory holds, whoever put it there.

        Returns the metrics of the last few. Collected steps earn their own updates as before.
        """
        self.check_collected()
        left, metrics = convert(updates, Count, "updates"), {}
        while left:
            self._earn(count := min(left, self._UPDATES_BETWEEN_TARGET_CHECKS))
            metrics, left = self.learn(), left - count
        return metrics

    def _earn(self, updates: int) -> None:
        self._asked_updates += updates

    def _update_from_memory(self, count: int) -> dict[str, float]:
        settings, memory = self.settings, self.memory
        own_size = settings.batch_size - (0 if self._logged is None else self._logged_in_batch)
        draw = own = memory.draw(count, own_size, self.generator, settings.gamma)
        if self._logged is not None:
            logged = self._logged.draw(count, self._logged_in_batch, self.generator, settings.gamma)
            draw = replaying.joined(own, logged, self._drawn_names)
        if type(self).update is OffPolicyAgent.update:
            # A user's own `sample` may add columns of any kind, which no backend would take.
            is_own = draw.storage is None
            wanted = Draw.of_columns(draw.gather(self._drawn_names)) if is_own else draw
            results = self.improve(self.for_backend(wanted))
        else:
            results = self.update(list(draw.gather(self._drawn_names).values()))
        if "errors" not in results:
            return self.finish_epoch(results)
        metrics = self.finish_epoch({name: results[name] for name in results if name != "errors"})
        memory.advance(self.timesteps / self.budget if self.budget else 0.0)
        memory.update_priorities(own.index, results["errors"][:, :own_size])
        return metrics

    def before_updates(self) -> None:
        """Moves the scalers, in blocks. The memory stays raw, so old steps are scaled like new."""
        memory = self.memory
        fresh = memory.steps - self._scaled_steps
        if not fresh or (
            self.updates and fresh * memory.num_envs < self._TIMESTEPS_BETWEEN_SCALINGS
        ):
            return
        self._scaled_steps, fresh = memory.steps, min(fresh, memory.filled)
        latest = partial(memory.latest_as_learned, steps=fresh)
        valid = latest("valid")
        self.update_scalers(lambda name: latest(name)[valid])
        if self.reward_scaler is not None:
            ended = latest("terminated")
            if not getattr(self.reward_scaler, "crosses_time_limits", False):
                ended = ended | latest("truncated")
            self.reward_scaler.update(latest("reward"), ended, valid)

    def transitions(self, draw: Draw) -> Transitions:
        """In a gradient step: one minibatch of the draw, gathered, scaled and encoded."""
        columns = draw.gather(self._drawn_names)
        if type(self).transitions_of is OffPolicyAgent.transitions_of:
            return self._encoded(columns)
        batch = self.transitions_of(list(columns.values()))
        if self.state_encoder is not None:
            return batch
        return batch._replace(
            critic_features=batch.features, next_critic_features=batch.next_features
        )

    @property
    def _drawn_names(self) -> list[str]:
        columns, weight = self.columns, ["weight"] if self.memory.priorities else []
        observed = *columns.observation, *columns.next_observation, *columns.of_extras
        return ["action", "reward", "discount", *observed, *weight]

    def _encoded(self, values: Mapping[str, Tensor]) -> Transitions:
        return encode_transitions(
            values, self.columns, self.policy, self.state_encoder, self.reward_scaler
        )

    def value_metrics(self, batch: Transitions, value: Tensor, target: Tensor) -> dict[str, Tensor]:
        """`value/q` and `value/td_error` of `[batch]` values, and the `errors` for priorities."""
        errors = (target - value).detach().abs()
        metrics = {"value/q": value.detach().mean(), "value/td_error": errors.mean()}
        return metrics if batch.weight is None else metrics | {"errors": errors}

    @torch.no_grad()
    def estimate_values(self, observations: Any) -> np.ndarray:
        """What the critic expects of the policy's own action, in the env's own reward.

        The raw observations count as the first of their episodes.
        """
        values = self._values_of_raw(observations)
        if self.reward_scaler is not None:
            values = self.reward_scaler.inverse(values)
        return values.cpu().numpy()

    def _values_of_raw(self, observations: Any) -> Tensor:
        return self.value_of(self.policy.encoder(self._opening(self.as_tensors(observations))))

    def _opening(self, observation: Sequence[Tensor]) -> Sequence[Tensor]:
        """With the empty history of an episode's start, if the agent keeps one."""
        if self.history_len == 1:
            return observation
        return [
            torch.nn.functional.pad(each[..., None], (self.history_len - 1, 0))
            for each in observation
        ]

    @abstractmethod
    def value_of(self, features: Features) -> Tensor:
        """The `[batch]` value of the deterministic action."""

    # State

    def describe(self) -> dict[str, Any]:
        data = self.dataset and {
            "dataset": {"name": self.dataset.name, "digest": self.dataset.digest}
        }
        return super().describe() | (data or {})

    def state_dict(self) -> dict[str, Any]:
        digest = {} if self.dataset is None else {"dataset_digest": self.dataset.digest}
        return super().state_dict() | digest

    def upgraded_state(self, state: dict[str, Any]) -> dict[str, Any]:
        state = super().upgraded_state(state)
        return state | {"counters": {"_asked_updates": 0} | state["counters"]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self.dataset is not None and state.get("dataset_digest") != self.dataset.digest:
            raise UsageError(
                f"{self.dataset.name} is not the data that the saved run learned from."
            )
        super().load_state_dict(state)

    # The first release's interface, in which a minibatch is tensors in a fixed order

    def update(self, batches: Sequence[Array]) -> Mapping[str, Array]:
        """`improve`, for `[count, batch_size, ...]` arrays as `transitions_of` takes them."""
        return self.improve(Draw.of_columns(dict(zip(self._drawn_names, batches, strict=True))))

    def transitions_of(self, tensors: Sequence[Tensor]) -> Transitions:
        """One minibatch of those that `update` gets, scaled and encoded."""
        return self._encoded(dict(zip(self._drawn_names, tensors, strict=True)))
