"""What every algorithm assumes: how it is set up, what a collector calls, and its state."""

import math
import operator
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from rltool.agents.base.assembly import Assembly
from rltool.agents.base.components import Components, is_a
from rltool.agents.base.learner import Learner, check_loss, fitting_agents, refusal_of_team
from rltool.agents.base.own_models import own_models
from rltool.arrays import Array, Observation
from rltool.errors import UsageError
from rltool.models.recurrent import is_recurrent
from rltool.optim import Adam
from rltool.policy import Policy
from rltool.policy.critic_state import policy_part, split_layout
from rltool.policy.networks import treated_for
from rltool.policy.policy import described_observations
from rltool.schedulers import KLAdaptive, Scheduler
from rltool.seeding import derive_generator
from rltool.settings import Count, Fraction, Positive, Settings, convert
from rltool.spaces import ActionCodec, Layout
from rltool.spaces.treatment import VERSION_1, choose_treatments
from rltool.storage import Spec
from rltool.storage.checkpoints import Checkpoint
from rltool.storage.flat import spell
from rltool.storage.states import check_same_shapes, upgraded

if TYPE_CHECKING:
    import gymnasium

    from rltool.envs import Step


@dataclass(kw_only=True)
class AgentSettings(Settings):
    section: ClassVar[str] = "agent"

    gamma: Fraction = 0.99
    """The discount."""
    learning_rate: Positive = 3e-4
    """The rate at the start; the scheduler takes it from there."""
    observe_as: Any = None
    """How observations reach the network: numbers, image, plain_image, one_hot or lookup; or a
    mapping of those by key. By default it follows each part's space."""


class Agent(Assembly, Learner):
    """Owns a policy, a memory and optimizers. It never sees an env, a logger or a config file.

    Each component is a class, or a mapping of `_target_` and arguments; a mapping without
    `_target_` changes the default's arguments. A memory, noise or scheduler may be an object too,
    and `models` gives a network object for each of `roles`. `recurrent` makes an LSTM the default.
    Of an observation space `Dict(policy=..., critic=...)`, the policy sees the first part alone.
    """

    Settings: ClassVar[type[AgentSettings]]
    action_kind: ClassVar[Literal["any", "discrete", "continuous"]] = "any"
    can_be_recurrent: ClassVar[bool] = False
    measures_kl: ClassVar[bool] = False

    def __init__(
        self,
        observation_space: "gymnasium.Space[Any]",
        action_space: "gymnasium.Space[Any]",
        *,
        num_envs: int = 1,
        model: Spec = None,
        models: Mapping[str, nn.Module] | None = None,
        recurrent: bool = False,
        memory: Spec = None,
        noise: Spec = None,
        preprocessor: Spec = None,
        scheduler: Spec = None,
        device: str | torch.device = "auto",
        backend: str = "auto",
        seed: int | None = None,
        **settings: Any,
    ) -> None:
        if isinstance(observation_space, dict):  # as no Gymnasium space is
            raise refusal_of_team(type(self))
        observations, self.critic_states = split_layout(Layout.of(observation_space, "observation"))
        actions = ActionCodec(Layout.of(action_space, "action"))
        self.settings = self.Settings.of(settings)
        if models is not None and model is not None:
            raise UsageError(
                "Give model, a class for every role, or models, the objects. Not both."
            )
        if convert(recurrent, bool, "recurrent") and isinstance(model or {}, Mapping):
            model = {"_target_": "rltool.models.LSTM", **(model or {})}
        given = {"model": model, "memory": memory, "noise": noise, "scheduler": scheduler}
        given["preprocessor"] = preprocessor
        self.start(seed)
        components = self.plan(self.settings, observations, actions, given)
        own = own_models(type(self).__name__, self.roles, models)
        source = own[self.roles[0]].network if own else components.model
        super().__init__(
            treated_for(source, observations, self.settings.observe_as),
            actions,
            convert(num_envs, Count, "num_envs"),
            components,
            own,
            self.seed,
            (device, backend),
        )
        self.recurrent = is_recurrent(getattr(source, "target", source))
        self._check_recurrence(self.recurrent)
        if recurrent and not self.recurrent:
            raise UsageError("recurrent=True, but the model is not: it has no carry_size.")

        self.generator = derive_generator(self.seed, "learn")
        self._learned_at = 0
        self.scheduler = self.components.build_scheduler()
        self.scheduler.start(self.settings.learning_rate)
        self._applied_rate = self.settings.learning_rate

    # What an algorithm provides

    @classmethod
    @abstractmethod
    def default_components(cls, observations: Layout) -> dict[str, Any]:
        """A description for each kind of component, or a string that says why it takes none."""

    @classmethod
    def misfit(cls, observations: Layout, actions: ActionCodec) -> str | None:
        """Why this algorithm cannot handle those spaces, if it cannot."""
        if cls.action_kind == "any" or getattr(actions, cls.action_kind):
            return None
        return f"needs {cls.action_kind} actions, and the env has {actions.layout}"

    @classmethod
    def check(
        cls, settings: Any, components: Components, observations: Layout, actions: ActionCodec
    ) -> None:
        """Refuses what this algorithm cannot do, before anything is built."""

    # Checks that need nothing built

    @classmethod
    def plan(
        cls, settings: Any, observations: Layout, actions: ActionCodec, given: Mapping[str, Spec]
    ) -> Components:
        cls.check_ranks()
        if reason := cls.misfit(observations, actions):
            raise UsageError(f"{cls.__name__} {reason}.\n{fitting_agents(observations, actions)}")
        treatments = choose_treatments(observations.leaves, settings.observe_as, False)
        observations = observations.treated(treatments)
        components = Components.choose(cls.__name__, cls.default_components(observations), given)
        cls._check_recurrence(is_recurrent(components.model.target))
        if is_a(components.scheduler, KLAdaptive) and not cls.measures_kl:
            raise UsageError(
                f"scheduler=kl_adaptive follows a KL divergence that {cls.__name__}'s learning "
                "rate does not control. Choose another scheduler, or agent=ppo."
            )
        cls.check(settings, components, observations, actions)
        return components

    @classmethod
    def _check_recurrence(cls, recurrent: bool) -> None:
        if recurrent and not cls.can_be_recurrent:
            raise UsageError(
                f"{cls.__name__} cannot be recurrent. Use agent=ppo or a2c. Off-policy agents can "
                "have a history of one array instead: leave model out, and add memory=frames."
            )

    # What a collector calls

    def prepare(self, n_steps: int) -> None:
        """That many steps are about to be recorded."""

    def act(self, observation: Observation, first: Array) -> tuple[Array, ...]:
        return self.actor.act(observation, first)

    def record(self, observation: Observation, acted: tuple[Array, ...], step: "Step") -> None:
        reached, reward, terminated, truncated, valid, timesteps, _, extras = step
        names = self.recorded_names
        values = (*observation, *reached, *acted, reward, terminated, truncated, valid)
        if more := self.recorded_extras:
            names, values = more + names, (*[extras[name] for name in more], *values)
        self.store(names, values)
        self.timesteps += timesteps

    def interrupt(self) -> None:
        """The running episodes will not go on: the next step comes from a fresh reset."""
        self.memory.mark_truncated()

    # What an algorithm's `learn` works with

    def check_collected(self) -> None:
        if not self.memory.steps:
            raise UsageError("The memory is empty: call collect_rollouts before each learn().")

    def advance_schedule(self) -> None:
        """Readies the optimizers. The rate is that of where the steps began, so never 0."""
        self.scheduler.advance(self._learned_at, self.budget)
        self._learned_at = self.timesteps
        self.apply_rate()
        for optimizer, _ in self.optimizers:
            optimizer.reclaim()

    def finish_epoch(self, results: Mapping[str, Any]) -> dict[str, Any]:
        """Counts an epoch's gradient steps, and returns the means of what they measured.

        A CUDA graph's stay tensors, unless the scheduler needs them: reading one waits for the GPU.
        """
        losses = results["loss/total"]
        self.updates += len(losses)
        is_observed = type(self.scheduler).observe is not Scheduler.observe
        if type(losses) is Tensor and self.backend.name == "cuda_graph" and not is_observed:
            means = {name: values.mean() for name, values in results.items()}
        else:
            means = {name: sum(values.tolist()) / len(values) for name, values in results.items()}
            if not math.isfinite(means["loss/total"]):
                check_loss(means["loss/total"], self.timesteps, self._could_scale_more())
        if is_observed:
            self.scheduler.observe(means)
            self.apply_rate()
        means["train/learning_rate"] = self._applied_rate
        return means

    def _could_scale_more(self) -> bool:
        usable = self.default_components(self.observations)["preprocessor"]
        return any(self.components.scalers[role] is None for role in usable)

    def for_backend(self, array: np.ndarray) -> Array:
        """A step's outputs are of its first argument's kind, which on a GPU keeps them there."""
        if self.backend.name != "cuda_graph":
            return array
        return torch.as_tensor(array, device=self.device)

    def apply_rate(self) -> None:
        if self.scheduler.rate != self._applied_rate:
            self._applied_rate = self.scheduler.rate
            for optimizer, proportion in self.optimizers:
                optimizer.learning_rate.fill_(self._applied_rate * proportion)

    def as_tensors(self, observations: Any, for_critic: bool = False) -> tuple[Tensor, ...]:
        """A raw observation, or a batch, as the policy's encoder takes it, or the state's."""
        if for_critic and self.critic_states is not None:
            if policy_part(observations) is observations:
                raise UsageError('The critic needs its state: {"policy": ..., "critic": ...}.')
            parts = self.critic_states.split(observations["critic"])[0]
        else:
            parts = self.observations.split(policy_part(observations))[0]
        return tuple(torch.tensor(np.array(part), device=self.device) for part in parts)

    # State

    @property
    def policies(self) -> list[Policy]:
        return [self.policy]

    def check_fits(self, checkpoint: Checkpoint) -> None:
        parts = self._learned_parts()
        own = {name: part.state_dict() for name, part in parts.items()}
        problem = f"{checkpoint.path} does not fit this {type(self).__name__}"
        try:
            check_same_shapes(own, self._learned_in(checkpoint), problem)
        except UsageError as error:
            raise UsageError(f"{error}{self._how_it_observed(checkpoint)}") from None

    def _how_it_observed(self, checkpoint: Checkpoint) -> str:
        """Advice, where the file's policy took other parts of the same space for images."""
        if (description := checkpoint.description.get("policy")) is None:
            return ""
        theirs, ours = described_observations(description), self.observations
        images = ([leaf.is_image for leaf in each.leaves] for each in (theirs, ours))
        if not theirs.fits(ours) or description["form"] != "images" or operator.eq(*images):
            return ""
        asked = checkpoint.description["agent"].get("observe_as", VERSION_1)
        return (
            f"\nIt took other parts for images, with its model and agent.observe_as={spell(asked)}."
        )

    def _learned_in(self, checkpoint: Checkpoint) -> dict[str, Any]:
        parts, saved = self._learned_parts().items(), checkpoint.state
        return {name: upgraded(part, saved[name]) for name, part in parts if name in saved}

    def take_learned(self, checkpoint: Checkpoint) -> None:
        parts = self._learned_parts()
        rates = [(p, p.learning_rate.clone()) for p in parts.values() if isinstance(p, Adam)]
        saved = self._learned_in(checkpoint)
        for name, part in parts.items():
            part.load_state_dict(saved.get(name, {}))
        if checkpoint.description["policy"]["masked"] and not self.timesteps:
            self.use_action_masks(True)
        for part, rate in rates:
            part.learning_rate.copy_(rate)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"policy": self.policy.describe()}

    def state_dict(self) -> dict[str, Any]:
        """All that training changes, but for the memory, which can be large and has its own."""
        parts = self.stateful_parts().items()
        return {name: part.state_dict() for name, part in parts} | self.progress()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """In place, because captured functions hold the tensors' addresses."""
        for name, part in self.stateful_parts().items():
            part.load_state_dict(state[name])
        self.load_progress(state)

    def progress(self) -> dict[str, Any]:
        """The state that belongs to no part."""
        return {
            "counters": {name: getattr(self, name) for name in self.counters},
            "generator": self.generator.bit_generator.state,
            "episodes": self.episode_state,
        }

    def load_progress(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state["counters"][name] for name in self.counters})
        self.generator.bit_generator.state = state["generator"]
        for name, tensor in self.episode_state.items():
            tensor.copy_(state["episodes"][name])

    counters: ClassVar[tuple[str, ...]] = ("timesteps", "updates", "_learned_at", "_applied_rate")

    def stateful_parts(self) -> dict[str, Any]:
        """Every attribute with a `state_dict`, so that an algorithm cannot forget one."""
        parts = vars(self).items()
        return {
            name: part
            for name, part in parts
            if hasattr(part, "state_dict") and not name.endswith("memory")
        }

    def _learned_parts(self) -> dict[str, Any]:
        parts = self.stateful_parts().items()
        return {name: part for name, part in parts if isinstance(part, nn.Module | Adam)}
