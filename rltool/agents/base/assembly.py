"""How an agent is put together from its settings and its components."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from rltool.agents.base.columns import Columns
from rltool.agents.base.components import Components, build, is_a, setting_of
from rltool.agents.base.critics import CriticInput, seeing_observations, seeing_states
from rltool.agents.base.learner import Learner, fitting_agents, refusal_of_team
from rltool.agents.base.own_models import check_head, own_models
from rltool.errors import UsageError
from rltool.models import Head, Model, StochasticHead
from rltool.models.recurrent import is_recurrent
from rltool.optim import Adam
from rltool.optim.lookups import adam_for
from rltool.policy import Actor, Policy
from rltool.policy.actor import sampling_noise
from rltool.policy.critic_state import split_layout
from rltool.policy.encoder import Encoder, InputForm
from rltool.policy.networks import Source, make_network, treated_for
from rltool.policy.placement import Precision, choose_backend, choose_bfloat16, choose_device
from rltool.schedulers import KLAdaptive
from rltool.seeding import derive_generator, derive_seed, global_streams_seeded
from rltool.settings import Count, Fraction, NonNegative, Positive, Settings, convert
from rltool.spaces import ActionCodec, Layout
from rltool.spaces.treatment import choose_treatments
from rltool.storage import Spec

if TYPE_CHECKING:
    import gymnasium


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


class Assembly(Learner):
    """The half of `Agent` that checks what it is given, and builds from it."""

    Settings: ClassVar[type[AgentSettings]]
    roles: ClassVar[tuple[str, ...]] = ("policy",)  # the keys of `models`; the first one acts
    action_kind: ClassVar[Literal["any", "discrete", "continuous"]] = "any"
    can_be_recurrent: ClassVar[bool] = False
    can_share_memory: ClassVar[bool] = False
    measures_kl: ClassVar[bool] = False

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
        usual = self._usual_settings().items()
        left_open = {name: x for name, x in usual if getattr(self.settings, name) is None}
        self.settings = replace(self.settings, **left_open)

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

    def _usual_settings(self) -> dict[str, Any]:
        """What a setting of None stands for, where that follows from the actions or the models."""
        return {}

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
        if is_recurrent(components.critic_class) and not cls.can_be_recurrent:
            raise UsageError(f"{cls.__name__} cannot have a recurrent critic_model. Leave it out.")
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

    @property
    def critic_encoder(self) -> Encoder:
        return self.state_encoder or self.policy.encoder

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
