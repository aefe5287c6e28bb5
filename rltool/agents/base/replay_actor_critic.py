"""What SAC, TD3 and their kin share: critics that judge the policy's continuous actions."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from rltool.agents.base.components import Components, usual_model
from rltool.agents.base.critics import Critics, CriticSettings
from rltool.agents.base.off_policy import OffPolicyAgent, OffPolicySettings
from rltool.agents.base.transitions import Transitions
from rltool.arrays import Array, copy_as, stack
from rltool.backends import CompiledFunction
from rltool.backends.trees import unstacked
from rltool.models import Head
from rltool.models.value_heads import ScalarValues, value_head
from rltool.policy.encoder import Features
from rltool.settings import Positive
from rltool.spaces import ActionCodec, Layout


@dataclass(kw_only=True)
class ReplayActorCriticSettings(CriticSettings, OffPolicySettings):
    critic_learning_rate: Positive | None = None
    """By default the policy's."""
    asymmetric_critic: bool | None = None
    """Whether the critics see the env's critic-only state. By default they do not."""


class ReplayActorCritic(OffPolicyAgent):
    """Builds `q`, of a critic for each role after the first, and an optimizer for each side."""

    roles: ClassVar[tuple[str, ...]] = ("policy", "critic_1", "critic_2")
    critic_roles: ClassVar[tuple[str, ...]] = ()  # where those are not all but the first
    action_kind = "continuous"
    settings: ReplayActorCriticSettings

    @classmethod
    def default_components(cls, observations: Layout) -> dict[str, Any]:
        return cls.usual_components() | {
            "model": usual_model(observations, hidden=[256, 256], activation="relu"),
            "noise": "it explores by sampling from its policy",
        }

    @classmethod
    def check(
        cls, settings: Any, components: Components, observations: Layout, actions: ActionCodec
    ) -> None:
        super().check(settings, components, observations, actions)
        settings.describe_value_head()

    def _build_around(self, head: Head) -> None:
        super()._build_around(head)
        described = self.settings.describe_value_head()
        values = (value_head(described) if described else ScalarValues()).to(self.device)
        self.critics = nn.ModuleList(
            self.build_network(role, values.size, self.actions.size)
            for role in self.critic_roles or self.roles[1:]
        )
        self.q = Critics([*self.critics], values, encoder=self.critic_encoder)
        self.critic_optimizer = self.build_optimizer(
            self.critics.parameters(), self.settings.critic_learning_rate
        )
        self.policy_optimizer = self.build_optimizer(self.policy.parameters())

    def _critic_sees_state(self) -> bool:
        return bool(self.settings.asymmetric_critic)

    def scan_with_delay(
        self, step: CompiledFunction, delay: int, *batches: Any
    ) -> Mapping[str, Array]:
        """`step.scan`, for a step whose last argument, `moves_policy`, is True by default.

        It is True in one update of every `delay`.
        """
        if delay == 1:
            return step.scan(*batches)
        results = defaultdict(list)
        for update, minibatch in enumerate(unstacked(batches), self.updates + 1):
            for name, value in step(*minibatch, update % delay == 0).items():
                results[name].append(copy_as(value, None))
        return {name: stack(values) for name, values in results.items()}

    @abstractmethod
    def deterministic_value(self, features: Features, critic_features: Features) -> Tensor:
        """The `[batch]` value of the policy's own action, without any noise."""

    def value_of(self, features: Features) -> Tensor:
        return self.deterministic_value(features, features)

    def _values_of_raw(self, observations: Any) -> Tensor:
        if self.state_encoder is None:
            return super()._values_of_raw(observations)
        observation = self._opening(self.as_tensors(observations))
        seen = self.as_tensors(observations, for_critic=True) if self.columns.state else observation
        return self.deterministic_value(self.policy.encoder(observation), self.state_encoder(seen))

    def critic_metrics(
        self, batch: Transitions, outputs: Tensor, target: Tensor
    ) -> dict[str, Tensor]:
        """`value_metrics` of the first critic."""
        return self.value_metrics(batch, self.q.head.value(outputs[0]), self.q.head.value(target))
