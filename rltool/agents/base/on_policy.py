"""What on-policy actor-critics share: their networks, one rollout at a time, and its advantages."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from rltool.agents.base.agent import Agent, AgentSettings
from rltool.agents.base.components import Components, setting_of, usual_model
from rltool.agents.base.critics import state_critic
from rltool.agents.base.minibatches import Minibatches, gather
from rltool.agents.base.rollout import Samples, check_rollout_memory, flat, make_room
from rltool.errors import UsageError
from rltool.functional import explained_variance, generalized_advantages
from rltool.models import GSDEHead, StochasticHead
from rltool.models.initialization import initialize_orthogonally
from rltool.models.model import usual_head
from rltool.models.recurrent import carry_size_of, is_recurrent, run_network
from rltool.policy.critic_state import state_names
from rltool.policy.encoder import Encoder, Features
from rltool.policy.networks import form_for
from rltool.settings import Count, Fraction
from rltool.spaces import ActionCodec, Layout

if TYPE_CHECKING:
    from gymnasium import Space


@dataclass(kw_only=True)
class OnPolicySettings(AgentSettings):
    learn_step: Count | None = None
    """Steps of each env in a rollout. By default, the agent's usual timesteps over all envs."""
    gae_lambda: Fraction = 0.95
    """0 trusts the critic after one step; 1 sums the rewards to the end."""
    shared_network: bool | None = None
    """Whether policy and critic share all layers but the last. By default only on images."""
    asymmetric_critic: bool | None = None
    """Whether the critic sees the env's critic-only state. By default where the env has one."""
    sequence_length: Count | None = None
    """How many steps a recurrent model's gradient reaches back. By default 16."""
    initial_log_std: float = 0.0
    """The spread of continuous actions at the start, where their range is [-1, 1]."""
    gsde_steps: Count | None = None
    """Turns state-dependent exploration on, with fresh noise after this many steps."""


class OnPolicyAgent(Agent):
    roles: ClassVar[tuple[str, ...]] = ("policy", "value")
    default_num_envs: ClassVar[int] = 8
    rollout_timesteps: ClassVar[int] = 1024
    shortest_rollout: ClassVar[int] = 16
    can_share_network: ClassVar[bool] = True
    settings: OnPolicySettings

    _SEQUENCE_LENGTH = 16
    _VALUES_AT_ONCE = 64

    @classmethod
    def default_components(cls, observations: Layout) -> dict[str, Any]:
        return {
            "model": usual_model(observations),
            "memory": {"_target_": "rltool.memories.RandomMemory"},
            "noise": "it explores by sampling from its policy, whose probabilities it must know",
            "preprocessor": dict.fromkeys(("observations", "values", "rewards"), "standard"),
            "scheduler": {"_target_": "rltool.schedulers.Constant"},
        }

    @classmethod
    def check(
        cls, settings: Any, components: Components, observations: Layout, actions: ActionCodec
    ) -> None:
        check_rollout_memory(cls.__name__, components)
        applies = {"initial_log_std": not actions.discrete, "gsde_steps": actions.continuous}
        for name in applies:
            if getattr(settings, name) and not applies[name]:
                raise UsageError(f"agent.{name} is for continuous actions, not {actions.layout}.")
        size, asked = setting_of(components.memory, "memory_size"), settings.learn_step
        if size and asked and size != asked:
            raise UsageError(
                f"{cls.__name__}'s memory holds one rollout, so memory.memory_size ({size}) must "
                f"equal agent.learn_step ({asked}). Set agent.learn_step alone."
            )

    @classmethod
    def usual_learn_step(cls, num_envs: int) -> int:
        return max(cls.shortest_rollout, cls.rollout_timesteps // num_envs)

    def __init__(
        self, observation_space: "Space[Any]", action_space: "Space[Any]", **options: Any
    ) -> None:
        """Builds all but the optimizers."""
        super().__init__(observation_space, action_space, **options)
        settings = self.settings
        if settings.asymmetric_critic and self.critic_states is None:
            raise UsageError(
                "agent.asymmetric_critic needs an env with state_space and state(), or "
                "observations of Dict(policy=..., critic=...). Leave it out."
            )
        states = None if settings.asymmetric_critic is False else self.critic_states
        shared = self._shares_network(states is not None)
        extras = ["log_prob", "value"] if shared else ["log_prob"]
        if self.recurrent:
            extras = ["log_prob", "first", "carry"]
        self.set_policy(self._choose_head(), extras, extra_outputs=int(shared))
        self.state_encoder: Encoder | None = None
        if states is not None:
            self.state_encoder, self.critic = state_critic(self, states)
        else:
            self.critic = self.policy.network if shared else self.build_network("value", 1)
        self.models.setdefault("value", self.models["policy"])
        if is_recurrent(self.critic) != self.recurrent:
            raise UsageError("The policy and the value model must both be recurrent, or neither.")
        if not self.own_models:
            with self.seeded():
                gains = self.policy.head.initial_gains() + [1.0] * shared
                initialize_orthogonally(self.policy.network, gains)
                if not shared:
                    initialize_orthogonally(self.critic, [1.0])

        size = setting_of(self.components.memory, "memory_size")
        self.learn_step = settings.learn_step or size or self.usual_learn_step(self.num_envs)
        self.set_memory(self.learn_step)
        leaves = states.leaves if states else ()
        self.state_names, self.next_state_names = state_names(len(leaves))
        self.recorded_extras = self.state_names + self.next_state_names
        for name, leaf in zip(self.recorded_extras, leaves * 2, strict=True):
            self.memory.create_tensor(name, leaf.shape, leaf.stored_dtype)
        self.value_scaler = self.build_scaler("values", 1)
        self.reward_scaler = self.build_scaler("rewards", self.num_envs, settings.gamma)
        self._compiled_value = self.backend.compile(self._value)
        self.sequence_length = 1
        if self.recurrent:
            length = settings.sequence_length or self._SEQUENCE_LENGTH
            self.sequence_length = min(length, self.learn_step)
            shape = (self.num_envs, carry_size_of(self.critic))
            self.episode_state["critic_carry"] = torch.zeros(shape, device=self.device)
            self._compiled_critic_step = self.backend.compile(self._critic_step)
        elif settings.sequence_length:
            advice = "Add model=lstm, or leave" if self.can_be_recurrent else "Leave"
            raise UsageError(f"agent.sequence_length is for a recurrent model. {advice} it out.")

    def _shares_network(self, is_asymmetric: bool) -> bool:
        asked, policy = self.settings.shared_network, self.source_of("policy")
        if self.own_models:
            shared = policy is self.source_of("value")
            if asked not in (None, shared):
                raise UsageError("To share a network, give the same one as policy and as value.")
        else:
            has_images = any(leaf.is_image for leaf in self.observations.leaves)
            usual = has_images and form_for(policy) == "images" and self.can_share_network
            shared = usual and not is_asymmetric if asked is None else asked
        if shared and is_asymmetric:
            raise UsageError(
                "The critic sees the env's state and the policy must not, so they cannot share a "
                "network. Keep them apart, or set agent.asymmetric_critic=false."
            )
        if shared and not self.can_share_network:
            raise UsageError(f"{type(self).__name__} cannot share a network with its critic.")
        return shared

    def _choose_head(self) -> StochasticHead:
        log_std, gsde_steps = self.settings.initial_log_std, self.settings.gsde_steps
        if (own := self.own_head(StochasticHead)) is None:
            if gsde_steps:
                return GSDEHead(self.actions, gsde_steps, log_std)
            return usual_head(self.actions, log_std)
        if log_std or gsde_steps:
            raise UsageError(
                "Your policy model has its own spread: drop initial_log_std and gsde_steps."
            )
        return own

    def parameters(self) -> list[nn.Parameter]:
        return [*self.policy.parameters(), *self.critic.parameters()]

    def prepare(self, n_steps: int) -> None:
        make_room(self.memory, n_steps)

    def learn(self) -> dict[str, float]:
        if self.drop_idle_rollout():
            return {}
        samples, fit = self.take_rollout()
        self.advance_schedule()
        metrics = self.improve(samples)
        self._finish_rollout()
        return metrics | fit

    @abstractmethod
    def improve(self, samples: Samples) -> dict[str, float]:
        """The algorithm: it learns from one rollout, and returns its metrics."""

    def estimate_values(self, observations: Any) -> np.ndarray:
        """The expected discounted return of raw observations, in the env's own reward."""
        tensors = self.as_tensors(observations, for_critic=bool(self.state_names))
        if self.recurrent:  # as at an episode's start
            tensors += (tensors[0].new_zeros(len(tensors[0]), carry_size_of(self.critic)).float(),)
        values = self._predict_all(tensors)
        for scaler in filter(None, (self.value_scaler, self.reward_scaler)):
            values = scaler.inverse(values)
        return values.cpu().numpy()

    # The rollout

    def drop_idle_rollout(self) -> bool:
        """Whether the steps held no transition: envs were resetting, or a team's agent was away."""
        self.check_collected()
        if is_idle := not all(self.ranks.each(len(self.memory))):
            self.memory.clear()
        return is_idle

    def take_rollout(self) -> tuple[Samples, dict[str, float]]:
        """The memory's `[time * rows]` steps, with their advantages; and the critic's fit."""
        self.check_collected()
        memory, settings = self.memory, self.settings
        rewards, valid = memory["reward"], memory["valid"]
        terminated, truncated = memory["terminated"], memory["truncated"]
        if self.reward_scaler is not None:
            self.reward_scaler.update(rewards, terminated | truncated, valid)
            rewards = self.reward_scaler(rewards)

        predicted, next_predicted, recurrence = self._predict_rollout()
        values, next_values = predicted, next_predicted
        if self.value_scaler is not None:
            values, next_values = map(self.value_scaler.inverse, (predicted, next_predicted))
        advantages = generalized_advantages(
            rewards, values, next_values, terminated, truncated, settings.gamma, settings.gae_lambda
        )
        targets = advantages + values
        fit = float(explained_variance(values[valid], targets[valid]))
        if self.value_scaler is not None:
            self.value_scaler.update(targets[valid][:, None])
            targets = self.value_scaler(targets[..., None])[..., 0]

        columns = flat([memory["action"], memory["log_prob"], advantages, predicted, targets])
        seen = [flat([memory[name] for name in names]) for names in self._seen_names]
        samples = Samples(*columns, *seen, flat(recurrence))  # type: ignore[call-arg, arg-type]
        return samples, {"value/explained_variance": fit}

    def _finish_rollout(self) -> None:
        """Only now may the observation scaler move: learning had to see what acting saw."""
        memory, encoders = self.memory, (self.policy.encoder, self.state_encoder)
        for encoder, names in zip(encoders, self._seen_names, strict=True):
            if encoder is not None and encoder.scalers:
                encoder.update([memory[name][memory["valid"]] for name in names])
        memory.clear()

    @property
    def _seen_names(self) -> tuple[list[str], list[str]]:
        return self.observation_names, self.state_names

    def critic_features(self, tensors: Sequence[Tensor]) -> Features:
        """Of the state, for an asymmetric critic; else of the observation."""
        return (self.state_encoder or self.policy.encoder)(tensors)

    def _predict_rollout(self) -> tuple[Tensor, Tensor, Sequence[Tensor]]:
        """The values before and after each step, and what `Samples` needs for recurrence."""
        memory = self.memory
        observation = [memory[name] for name in self.state_names or self.observation_names]
        # The next step's value serves, unless a time limit or the rollout's end came between.
        cut_off = memory["truncated"].clone()
        cut_off[-1] = True
        next_names = self.next_state_names or self.next_observation_names
        reached = [memory[name][cut_off] for name in next_names]
        recurrence: Sequence[Tensor] = ()
        if self.recurrent:
            values, before, after = self._compiled_critic_step.scan(memory["first"], *observation)
            recurrence = (memory["first"], memory["carry"], before)
            reached.append(after[cut_off])  # the carry from before any reset
        elif self.critic is self.policy.network:
            values = memory["value"]
        else:
            values = self._predict_all(flat(observation)).view_as(cut_off)
        next_values = values.roll(-1, 0)
        next_values[cut_off] = self._predict_all(reached)
        return values, next_values, recurrence

    def _predict_all(self, tensors: Sequence[Tensor]) -> Tensor:
        """In chunks of one size, which a backend captures once and which bound the memory used."""
        total = len(tensors[0])
        size = self.num_envs if total <= self.num_envs else self._VALUES_AT_ONCE
        order = torch.arange(math.ceil(total / size) * size).view(-1, size) % total
        (values,) = self._compiled_value.scan(*gather(tensors, order))
        return values.flatten()[:total]

    @torch.no_grad()
    def _value(self, *tensors: Tensor) -> tuple[Tensor]:
        """Of an observation, which for a recurrent critic is followed by its carry."""
        first = torch.zeros(1, len(tensors[0]), dtype=torch.bool, device=self.device)
        features = self.critic_features(tensors)
        return (run_network(self.critic, features, first, tensors[-1])[0][:, -1],)

    @torch.no_grad()
    def _critic_step(self, first: Tensor, *observation: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        carry = self.episode_state["critic_carry"]
        before = carry.clone()
        output, after = run_network(
            self.critic, self.critic_features(observation), first[None], before
        )
        carry.copy_(after)
        return output[:, -1], before, after

    # Minibatches

    def minibatches(self, batch_size: int | None = None) -> Minibatches:
        """Of the rollout in the memory. None, or more than a rollout has, makes one of it all."""
        length = self.sequence_length
        whole = math.ceil(max(self.memory.steps, self.learn_step) / length) * length * self.num_envs
        batch_size = max(length, min(batch_size or whole, whole))
        return Minibatches(self.memory["valid"].cpu().numpy(), batch_size, length, self.ranks)

    def deal(self, samples: Samples, minibatches: Minibatches) -> tuple[Any, ...]:
        """One shuffled epoch, for `scan`: the mask, and then what `batch_of` takes."""
        tensors = (*samples[:5], *samples.observation, *samples.state, *samples.recurrence)
        mask, gathered = minibatches.epoch(tensors, self.generator)
        return self.for_backend(mask), *gathered

    def batch_of(self, tensors: Sequence[Tensor]) -> Samples:
        middle = 5 + len(self.observation_names)
        end = middle + len(self.state_names)
        parts = tensors[5:middle], tensors[middle:end], tensors[end:]
        return Samples(*tensors[:5], *map(tuple, parts))  # type: ignore[arg-type]

    def forward(self, batch: Samples) -> tuple[Tensor, Tensor]:
        """The policy's output for its head, and the critic's `[batch]` values."""
        policy, first, carry, critic_carry = self.policy, None, None, None
        if batch.recurrence:
            first = batch.recurrence[0].view(self.sequence_length, -1)
            carry, critic_carry = (each[: first.shape[1]] for each in batch.recurrence[1:])
        features = policy.encoder(batch.observation)
        output = run_network(policy.network, features, first, carry)[0]
        if self.critic is policy.network:
            output, value = output.split([policy.head.size, 1], -1)
        else:
            features = self.critic_features(batch.state) if batch.state else features
            value = run_network(self.critic, features, first, critic_carry)[0]
        return output, value.squeeze(-1)

    def assess(self, output: Tensor, batch: Samples) -> tuple[Tensor, Tensor]:
        """The log-probabilities of the batch's actions, and the entropies."""
        legal = self.policy.legal(batch.observation)
        return self.policy.head.assess(output, batch.action, legal)
