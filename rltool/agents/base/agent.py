"""What every algorithm assumes: how it is set up, what a collector calls, and its state."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from rltool.agents.base import clones, saved_state
from rltool.agents.base.columns import Columns
from rltool.agents.base.components import Components, build, is_a, setting_of
from rltool.agents.base.critics import CriticInput, seeing_observations, seeing_states
from rltool.agents.base.learner import Learner, check_loss, fitting_agents, refusal_of_team
from rltool.agents.base.own_models import check_head, own_models
from rltool.arrays import Array, Observation, to_device, to_numpy_together
from rltool.backends.trees import map_arrays
from rltool.errors import UsageError
from rltool.models import Head, Model, StochasticHead
from rltool.models.recurrent import is_recurrent
from rltool.optim import Adam
from rltool.optim.lookups import adam_for
from rltool.policy import Actor, Policy
from rltool.policy.actor import sampling_noise
from rltool.policy.critic_state import policy_part, split_layout
from rltool.policy.encoder import Encoder, InputForm
from rltool.policy.networks import Source, make_network, treated_for
from rltool.policy.placement import Precision, choose_backend, choose_bfloat16, choose_device
from rltool.schedulers import KLAdaptive, Scheduler
from rltool.seeding import derive_generator, derive_seed, global_streams_seeded
from rltool.settings import Count, Fraction, NonNegative, Positive, Settings, convert
from rltool.spaces import ActionCodec, Layout
from rltool.spaces.treatment import choose_treatments
from rltool.storage import Spec
from rltool.storage.checkpoints import Checkpoint

if TYPE_CHECKING:
    import gymnasium

    from rltool.envs import Step

Batch = TypeVar("Batch")
Store = Callable[[list[str], Sequence[Array]], None]


@dataclass(kw_only=True)
class AgentSettings(Settings):
    section: ClassVar[str] = "agent"

    gamma: Fraction = 0.99
    """The discount."""
    learning_rate: Positive = 3e-4
    """The rate at the start; the scheduler takes it from there."""
    betas: list[Fraction] = field(default_factory=lambda: [0.9, 0.999])
    """How much of its gradient's mean, and of its mean square, Adam keeps in each step."""
    weight_decay: NonNegative = 0.0
    """As in AdamW: each step shrinks the weights by this times the learning rate."""
    observe_as: Any = None
    """How observations reach the network: numbers, image, plain_image, one_hot or lookup; or a
    mapping of those by key. By default it follows each part's space."""


class Agent(Learner):
    """Owns a policy, a memory and optimizers. It never sees an env, a logger or a config file.

    Each component is a class, or a mapping of `_target_` and arguments; a mapping without
    `_target_` changes the default's arguments. A memory, noise or scheduler may be an object too,
    and `models` gives a network object for each of `roles`. `recurrent` makes an LSTM the default.
    Of an observation space `Dict(policy=..., critic=...)`, the policy sees the first part alone.

    The constructor builds everything around the head that `choose_head` gives. A subclass's own
    constructor then adds networks, optimizers and compiled functions, in any order.
    """

    Settings: ClassVar[type[AgentSettings]]
    roles: ClassVar[tuple[str, ...]] = ("policy",)  # the keys of `models`; the first one acts
    counters: ClassVar[tuple[str, ...]] = ("timesteps", "updates", "_learned_at", "_applied_rate")
    action_kind: ClassVar[Literal["any", "discrete", "continuous"]] = "any"
    can_be_recurrent: ClassVar[bool] = False
    can_share_memory: ClassVar[bool] = False
    measures_kl: ClassVar[bool] = False
    warm_up_timesteps = 0

    def __init__(
        self,
        observation_space: "gymnasium.Space[Any]",
        action_space: "gymnasium.Space[Any]",
        *,
        num_envs: int = 1,
        model: Spec = None,
        critic_model: Spec = None,
        models: Mapping[str, nn.Module] | None = None,
        recurrent: bool = False,
        memory: Spec = None,
        noise: Spec = None,
        preprocessor: Spec = None,
        scheduler: Spec = None,
        device: str | torch.device = "auto",
        backend: str = "auto",
        precision: Precision = "float32",
        seed: int | None = None,
        **settings: Any,
    ) -> None:
        if isinstance(observation_space, dict):  # as no Gymnasium space is
            raise refusal_of_team(type(self))
        observations, self.critic_states = split_layout(Layout.of(observation_space, "observation"))
        self.actions = ActionCodec(Layout.of(action_space, "action"))
        self.settings = self.Settings.of(settings)
        if models is not None and (model is not None or critic_model is not None):
            raise UsageError(
                "Give model, a class for every role, or models, the objects. Not both."
            )
        if convert(recurrent, bool, "recurrent") and isinstance(model or {}, Mapping):
            model = {"_target_": "rltool.models.LSTM", **(model or {})}
        super().__init__(seed)
        self.num_envs = convert(num_envs, Count, "num_envs")
        given = {"model": model, "critic_model": critic_model, "memory": memory, "noise": noise}
        given |= {"preprocessor": preprocessor, "scheduler": scheduler}
        self.components = self.plan(self.settings, observations, self.actions, given)
        self.own_models = own_models(type(self).__name__, self.roles, models)
        self.models = dict(self.own_models)

        source = self.source_of(self.roles[0])
        self.observations = treated_for(source, observations, self.settings.observe_as)
        self.history_len: int = setting_of(self.components.memory, "history_len", 1)
        self.recurrent = is_recurrent(getattr(source, "target", source))
        self._check_recurrence(self.recurrent)
        if recurrent and not self.recurrent:
            raise UsageError("recurrent=True, but the model is not: it has no carry_size.")

        self.generator = derive_generator(self.seed, "learn")
        self.scheduler = self.components.build_scheduler()
        self.scheduler.start(self.settings.learning_rate)
        self.optimizers: list[tuple[Adam, float]] = []  # each with its share of the learning rate
        self.episode_state: dict[str, Tensor] = {}  # what learning keeps for each running episode
        self._applied_rate = self.settings.learning_rate
        self._learned_at = self._seeded_builds = 0
        self._asked_device, self._asked_backend = device, backend
        self._precision = convert(precision, Precision, "precision")
        if (head := self.choose_head()) is not None:
            self._build_around(head)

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

    def choose_head(self) -> Head | None:
        """What makes actions of the policy's outputs. With None, call `set_policy` yourself."""
        return None

    # Checks that need nothing built

    @classmethod
    def plan(
        cls, settings: Any, observations: Layout, actions: ActionCodec, given: Mapping[str, Spec]
    ) -> Components:
        cls.check_ranks()
        if reason := cls.misfit(observations, actions):
            others = fitting_agents(observations, actions, cls.is_offline)
            raise UsageError(f"{cls.__name__} {reason}.\n{others}")
        if len(settings.betas) != 2 or 1 in settings.betas:
            raise UsageError(f"agent.betas must be two numbers below 1, not {settings.betas}.")
        treatments = choose_treatments(observations.leaves, settings.observe_as, False)
        observations = observations.treated(treatments)
        components = Components.choose(cls.__name__, cls.default_components(observations), given)
        if components.critic_model and len(cls.roles) == 1:
            raise UsageError(f"{cls.__name__} has one network, model. Leave critic_model out.")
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
                f"{cls.__name__} cannot be recurrent. Use agent=ppo, a2c or pqn. Off-policy agents "
                "can have a history of one array instead: leave model out, and add memory=frames."
            )

    # Building

    def _build_around(self, head: Head) -> None:
        self.set_policy(head)

    def _critic_sees_state(self) -> bool:
        return False

    def source_of(self, role: str) -> Source:
        if self.own_models:
            return self.own_models[role].network
        is_critic = role != self.roles[0]
        return (is_critic and self.components.critic_model) or self.components.model

    def own_head(self, base: type) -> Any:
        """The head that came with the user's acting model, if one did."""
        role = self.roles[0]
        if (head := getattr(self.own_models.get(role), "head", None)) is not None:
            check_head(type(self).__name__, role, head, base, self.actions)
        return head

    def set_policy(
        self,
        head: Head,
        extras: Sequence[str] = (),
        extra_outputs: int = 0,
        form: InputForm | None = None,
    ) -> None:
        """Builds `policy` and `actor`, and with them settles `device` and `backend`.

        `extras` names what the memory is to keep of acting: log_prob, value, first or carry.
        """
        role, parts = self.roles[0], self.components
        with self.seeded():
            self.policy = policy = Policy(
                self.observations,
                head,
                self.source_of(role),
                parts.scalers["observations"],
                role=role,
                form=form,
                extra_outputs=extra_outputs,
                history_len=self.history_len,
            )
        self.models.setdefault(role, Model(policy.network)).head = head
        self.device = choose_device(
            self._asked_device, policy, self._asked_backend, self._precision
        )
        networks = [*self.models.values(), *filter(None, [parts.critic_class])]
        choose = choose_backend if self._precision == "float32" else choose_bfloat16
        self.backend = choose(self._asked_backend, self.device, *networks)
        policy.to(self.device)

        self.critic_input = self._choose_critic_input() if len(self.roles) > 1 else None
        self.state_encoder: Encoder | None = None  # the critics' own, where they have one
        if self.critic_input and self.critic_input.encoder is not policy.encoder:
            self.state_encoder = self.critic_input.encoder.to(self.device)

        generator = derive_generator(self.seed, "act")
        if (noise := build(parts.noise)) is not None:
            noise.start(self.num_envs, head.noise_size, generator)
        elif isinstance(head, StochasticHead):
            noise = sampling_noise(policy, self.num_envs, generator)
        extras = [*extras, "first"] if self.history_len > 1 else extras
        self.actor = Actor(policy, self.backend, self.num_envs, noise, extras)

    def _choose_critic_input(self) -> CriticInput:
        source, asked = self.source_of(self.roles[1]), self.settings.observe_as
        scaler = self.components.scalers["observations"]
        if self._critic_sees_state():
            if self.critic_states is None:
                raise UsageError(
                    "agent.asymmetric_critic needs an env with state_space and state(), or "
                    "observations of Dict(policy=..., critic=...). Leave it out."
                )
            return seeing_states(source, self.critic_states, asked, scaler)
        if self.components.critic_model:
            return seeing_observations(source, self.policy, asked, scaler, self.history_len)
        return CriticInput(source, self.policy.encoder, None)

    def set_memory(self, default_steps: int) -> None:
        """Builds `memory`, with columns for a transition and for the actor's extras."""
        frame_shape = self.observations.leaves[0].shape
        self.memory = memory = self.components.build_memory(
            default_steps, self.num_envs, self.device, frame_shape, self.can_share_memory
        )
        states = self.critic_input.states if self.critic_input else None
        self.columns = Columns(memory, self.policy, self.actor.extras, states)
        memory.check_fits()

    def build_network(self, role: str, outputs: int, extra_inputs: int = 0) -> nn.Module:
        """A network on the features that critics get."""
        source = self.source_of(role)
        if self.critic_input and not self.own_models:
            source = self.critic_input.source
        with self.seeded():
            network = make_network(source, role, outputs, self.critic_encoder, extra_inputs)
        self.adopt(role, network)
        return network

    def adopt(self, role: str, network: nn.Module) -> None:
        if self.models.setdefault(role, Model(network)).head is not None:
            raise UsageError(f'models["{role}"] gives plain numbers: use deterministic_model.')
        network.to(self.device)

    def build_scaler(self, role: str, *args: Any) -> Any:
        recipe = self.components.scalers[role]
        scaler = recipe.build(*args).to(self.device) if recipe else None
        if hasattr(scaler, "running_return"):
            self.episode_state["running_return"] = scaler.running_return  # type: ignore[union-attr]
        return scaler

    def build_optimizer(
        self, parameters: Iterable[nn.Parameter], learning_rate: float | None = None, **options: Any
    ) -> Adam:
        """An Adam that follows the scheduler, in proportion where it has a rate of its own.

        A weight that two roles share is trained by the first optimizer that is given it.
        """
        taken = {weight for optimizer, _ in self.optimizers for weight in optimizer.parameters}
        free = [weight for weight in parameters if weight.requires_grad and weight not in taken]
        if not free:
            raise UsageError(
                f"{type(self).__name__} trains its models apart, so each needs weights of its own."
            )
        settings = self.settings
        rate = learning_rate or settings.learning_rate
        options = {"betas": settings.betas, "weight_decay": settings.weight_decay} | options
        optimizer = adam_for(free, self.models.values(), rate, **options)
        self.optimizers.append((optimizer, rate / settings.learning_rate))
        return optimizer

    @contextmanager
    def seeded(self) -> Iterator[None]:
        """A scope for drawing initial weights from the agent's seed."""
        self._seeded_builds += 1
        with global_streams_seeded(derive_seed(self.seed, "weights", self._seeded_builds)):
            yield

    # What a collector calls

    def use_action_masks(self, masked: bool) -> None:
        """A collector says whether its env gives masks, as the last part of each observation."""
        if masked == self.policy.masked:
            return
        if self.policy.masked or (self.memory.steps and "action_mask" not in self.memory):
            had, has = ("with", "none") if self.policy.masked else ("without", "them")
            raise UsageError(f"The agent has learned {had} action masks, and this env gives {has}.")
        self.policy.masked = True
        self.columns.add_observed(self.memory, "action_mask", (sum(self.actions.counts),), bool)

    def prepare(self, n_steps: int) -> None:
        """That many steps are about to be recorded."""

    def act(self, observation: Observation, first: Array) -> tuple[Array, ...]:
        return self.actor.act(observation, first)

    def record(
        self,
        observation: Observation,
        acted: tuple[Array, ...],
        step: "Step",
        store: Store | None = None,
    ) -> None:
        """Adds the transition to the memory; or where agents share one, hands it to `store`."""
        ends = step.reward, step.terminated, step.truncated, step.valid
        values = (*observation, *step.next_observation, *acted, *ends)
        if names := self.columns.of_extras:
            values = (*[step.extras[name] for name in names], *values)
        (store or self.memory.add_in_order)(self.columns.recorded, values)
        self.timesteps += step.timesteps

    def only_runs_actor(self) -> bool:
        """Whether, past the warm-up, a loop may do the work of `act` and `record` itself."""
        methods = (getattr(each, "__func__", None) for each in (self.act, self.record))
        return all(each in self._plain_methods for each in methods)

    _plain_methods: ClassVar[tuple[Any, ...]] = (act, record)

    def interrupt(self) -> None:
        """The running episodes will not go on: the next step comes from a fresh reset."""
        self.memory.mark_truncated()

    # What an algorithm's `learn` works with

    @property
    def observation_names(self) -> list[str]:
        return self.columns.observation

    @property
    def recorded_names(self) -> list[str]:
        return self.columns.recorded

    @property
    def critic_encoder(self) -> Encoder:
        return self.state_encoder or self.policy.encoder

    def check_collected(self) -> None:
        if not self.memory.steps:
            raise UsageError("The memory is empty: call collect_rollouts before each learn().")

    def advance_schedule(self) -> None:
        """Readies the optimizers. The rate is that of where the steps began, so never 0."""
        self.scheduler.advance(self._learned_at, self.budget)
        self._learned_at = self.timesteps
        self._apply_rate()
        for optimizer, _ in self.optimizers:
            optimizer.reclaim()

    def advance_noise(self) -> dict[str, float]:
        """Moves exploration along its schedule, and returns its metrics."""
        if (noise := self.actor.noise) is None:
            return {}
        noise.advance(self.timesteps, self.budget)
        return noise.metrics()

    def share_of_run(self, setting: str) -> float:
        """From 0 to 1, how much has been learned from. `setting` is what follows it, for errors."""
        if self.budget is None:
            raise UsageError(
                f"Outside a trainer, {setting} needs the run's length: set agent.budget."
            )
        return min(1.0, self._learned_at / self.budget)

    def update_scalers(self, read: Callable[[str], Tensor]) -> None:
        """Moves the encoders' statistics toward the steps that `read` gives of each column."""
        if self.policy.encoder.scalers:
            self.policy.encoder.update([*map(read, self.columns.observation)])
        if self.state_encoder is not None and self.state_encoder.scalers:
            self.state_encoder.update([*map(read, self.columns.of_critic)])

    def finish_epoch(self, results: Mapping[str, Any]) -> dict[str, Any]:
        """Counts an epoch's gradient steps, and returns the means of what they measured.

        Under `backend=cuda_graph` they stay tensors, unless the scheduler needs them.
        """
        losses = results["loss/total"]
        self.updates += len(losses)
        is_observed = type(self.scheduler).observe is not Scheduler.observe
        if type(losses) is Tensor and self._asked_backend == "cuda_graph" and not is_observed:
            means = {name: values.mean() for name, values in results.items()}
        else:
            if type(losses) is Tensor:
                results = dict(zip(results, to_numpy_together([*results.values()]), strict=True))
            means = {name: sum(values.tolist()) / len(values) for name, values in results.items()}
            if not math.isfinite(means["loss/total"]):
                usable = self.default_components(self.observations)["preprocessor"]
                could_scale_more = not all(self.components.scalers[role] for role in usable)
                check_loss(means["loss/total"], self.timesteps, could_scale_more)
        if is_observed:
            self.scheduler.observe(means)
            self._apply_rate()
        means["train/learning_rate"] = self._applied_rate
        return means

    def for_backend(self, batch: Batch) -> Batch:
        """A compiled function's outputs are of its first array's kind, so a GPU's stay there."""
        if self._asked_backend != "cuda_graph":
            return batch
        return map_arrays(lambda array: to_device(array, self.device), batch)

    def _apply_rate(self) -> None:
        if self.scheduler.rate != self._applied_rate:
            self._applied_rate = self.scheduler.rate
            for optimizer, proportion in self.optimizers:
                optimizer.learning_rate.fill_(self._applied_rate * proportion)

    def as_tensors(self, observations: Any, for_critic: bool = False) -> tuple[Tensor, ...]:
        """A raw observation, or a batch, as the policy's encoder takes it, or the critics'."""
        if for_critic and self.critic_input and self.critic_input.states:
            if policy_part(observations) is observations:
                raise UsageError('The critic needs its state: {"policy": ..., "critic": ...}.')
            parts, _ = self.critic_input.states.split(observations["critic"])
        else:
            parts, _ = self.observations.split(policy_part(observations))
        return tuple(torch.tensor(np.array(part), device=self.device) for part in parts)

    # State

    @property
    def policies(self) -> list[Policy]:
        return [self.policy]

    def check_fits(self, checkpoint: Checkpoint) -> None:
        if clones.is_clone_for(type(self), checkpoint.description):
            clones.policy_state_for(self, checkpoint)
        else:
            saved_state.check_learned_fit(self, self.observations, checkpoint)

    def take_learned(self, checkpoint: Checkpoint) -> None:
        if clones.is_clone_for(type(self), checkpoint.description):
            self.take_clone(clones.policy_state_for(self, checkpoint))
        else:
            saved_state.load_learned(self, checkpoint)
        if checkpoint.description["policy"]["masked"] and not self.timesteps:
            self.use_action_masks(True)

    def take_clone(self, policy_state: dict[str, Tensor]) -> None:
        self.policy.load_state_dict(policy_state)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"policy": self.policy.describe()}

    def state_dict(self) -> dict[str, Any]:
        """All that training changes, but for the memories, which have their own."""
        parts = saved_state.stateful_parts(self).items()
        return {name: part.state_dict() for name, part in parts} | {
            "counters": {name: getattr(self, name) for name in self.counters},
            "generator": self.generator.bit_generator.state,
            "episodes": self.episode_state,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """In place, because captured functions hold the tensors' addresses."""
        state = self.upgraded_state(state)
        for name, part in saved_state.stateful_parts(self).items():
            part.load_state_dict(state[name])
        vars(self).update({name: state["counters"][name] for name in self.counters})
        self.generator.bit_generator.state = state["generator"]
        for name, tensor in self.episode_state.items():
            tensor.copy_(state["episodes"][name])

    def upgraded_state(self, state: dict[str, Any]) -> dict[str, Any]:
        """Format 1 has a memory here too, unless its attribute's name ended in memory."""
        return {
            name: part for name, part in state.items() if vars(self).get(name) not in self.memories
        }
