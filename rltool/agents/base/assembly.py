"""Builds an agent's parts from its components. An algorithm's constructor calls these methods."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from rltool.agents.base.components import Components, build, setting_of
from rltool.agents.base.own_models import check_head
from rltool.errors import UsageError
from rltool.memories import FrameMemory, RandomMemory
from rltool.models import Head, Model, StochasticHead
from rltool.models.lookup import LookupLinear
from rltool.optim import Adam, LookupAdam
from rltool.policy import Actor, Policy
from rltool.policy.actor import sampling_noise
from rltool.policy.encoder import InputForm
from rltool.policy.networks import Source
from rltool.policy.placement import choose_backend, choose_device
from rltool.seeding import derive_generator, derive_seed, global_streams_seeded
from rltool.spaces import ActionCodec, Layout
from rltool.storage import Recipe


class Assembly:
    roles: ClassVar[tuple[str, ...]] = ("policy",)  # the keys of `models`; the first one acts
    can_share_memory: ClassVar[bool] = False

    settings: Any
    policy: Policy
    memory: RandomMemory

    def __init__(
        self,
        observations: Layout,
        actions: ActionCodec,
        num_envs: int,
        components: Components,
        own_models: dict[str, Model],
        seed: int,
        placement: tuple[str | torch.device, str],
    ) -> None:
        self.observations, self.actions, self.num_envs = observations, actions, num_envs
        self.components, self.seed = components, seed
        self.own_models, self.models = own_models, dict(own_models)
        self.history_len: int = setting_of(components.memory, "history_len", 1)
        self.optimizers: list[tuple[Adam, float]] = []  # each with its share of the learning rate
        self.episode_state: dict[str, Tensor] = {}  # what learning keeps for each running episode
        self.recorded_extras: list[str] = []  # what the memory keeps of `Step.extras`
        self._placement = placement
        self._seeded_builds = 0

    def source_of(self, role: str) -> Source:
        return self.own_models[role].network if self.own_models else self.components.model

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
            self.policy = Policy(
                self.observations,
                head,
                self.source_of(role),
                parts.scalers["observations"],
                role=role,
                form=form,
                extra_outputs=extra_outputs,
                history_len=self.history_len,
            )
        self.models.setdefault(role, Model(self.policy.network)).head = head
        self.device = choose_device(self._placement[0], self.policy, self._placement[1])
        self.backend = choose_backend(self._placement[1], self.device, *self.models.values())
        self.policy.to(self.device)

        generator = derive_generator(self.seed, "act")
        if (noise := build(parts.noise)) is not None:
            noise.start(self.num_envs, head.noise_size, generator)
        elif isinstance(head, StochasticHead):
            noise = sampling_noise(self.policy, self.num_envs, generator)
        self._extras = [*extras, "first"] if self.history_len > 1 else list(extras)
        self.actor = Actor(self.policy, self.backend, self.num_envs, noise, self._extras)

    def set_memory(self, default_steps: int) -> None:
        """Builds `memory`, with tensors for a transition and for the actor's extras."""
        memory = self.components.memory
        if isinstance(memory, Recipe):
            facts = {"num_envs": self.num_envs, "device": self.device}
            if "max_size" in memory.arguments:
                size = memory.arguments["max_size"] or default_steps * self.num_envs
                facts |= {"max_size": size, "state_shape": self.observations.leaves[0].shape}
            else:
                facts["memory_size"] = memory.arguments.get("memory_size") or default_steps
            memory = memory.build(**facts)
        # A wider one is for several agents' scopes, which a collector checks.
        rows = min(memory.num_envs, self.num_envs) if self.can_share_memory else memory.num_envs
        if (rows, memory.device.type) != (self.num_envs, self.device.type):
            raise UsageError(
                f"The memory is for {memory.num_envs} envs on {memory.device}, and the agent for "
                f"{self.num_envs} on {self.device}. Give both the same num_envs and device. Only "
                "off-policy agents can share a memory, which then has the envs of them all."
            )
        self.memory = memory
        self.store: Callable[[list[str], Sequence[Any]], None] = memory.add_in_order
        self.observation_names: list[str] = []
        self.next_observation_names: list[str] = []
        for leaf in self.observations.leaves:
            self._declare_observed(leaf.label("observation"), leaf.shape, leaf.stored_dtype)
        memory.create_tensor("action", (self.actions.size,), self.actions.dtype)
        for name in [*self._extras, "reward", "terminated", "truncated"]:
            if name == "first" and isinstance(memory, FrameMemory):
                continue  # it reads the flag, and has no need to keep it
            shape = (self.policy.carry_size,) if name == "carry" else ()
            is_flag = name in ("first", "terminated", "truncated")
            memory.create_tensor(name, shape, bool if is_flag else np.float32)
        memory.check_fits()

    def use_action_masks(self, masked: bool) -> None:
        """A collector says whether its env gives masks, as the last part of each observation."""
        if masked == self.policy.masked:
            return
        if self.policy.masked or (self.memory.steps and "action_mask" not in self.memory):
            had, has = ("with", "none") if self.policy.masked else ("without", "them")
            raise UsageError(f"The agent has learned {had} action masks, and this env gives {has}.")
        self.policy.masked = True
        self._declare_observed("action_mask", (sum(self.actions.counts),), bool)

    def _declare_observed(self, name: str, shape: Sequence[int], dtype: Any) -> None:
        self.observation_names.append(name)
        self.next_observation_names.append(f"next_{name}")
        self.memory.create_tensor(name, shape, dtype)
        self.memory.create_tensor(f"next_{name}", shape, dtype)
        self.recorded_names = [
            *self.observation_names,
            *self.next_observation_names,
            *("action", *self._extras, "reward", "terminated", "truncated", "valid"),
        ]

    def build_network(self, role: str, outputs: int, extra_inputs: int = 0) -> nn.Module:
        """A network on the policy's features."""
        with self.seeded():
            network = self.policy.build_network(self.source_of(role), role, outputs, extra_inputs)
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
        rate = learning_rate or self.settings.learning_rate
        layers = (layer for model in self.models.values() for layer in model.modules())
        tables = {layer.rows for layer in layers if isinstance(layer, LookupLinear)} & set(free)
        optimizer = (
            LookupAdam(free, rate, tables, **options) if tables else Adam(free, rate, **options)
        )
        self.optimizers.append((optimizer, rate / self.settings.learning_rate))
        return optimizer

    @contextmanager
    def seeded(self) -> Iterator[None]:
        """A scope for drawing initial weights from the agent's seed."""
        self._seeded_builds += 1
        with global_streams_seeded(derive_seed(self.seed, "weights", self._seeded_builds)):
            yield
