"""What an agent is made of: the user's choices, laid over the agent's defaults."""

import copy
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import nn
from torch.optim.lr_scheduler import LRScheduler

from rltool.errors import UnknownSetting, UsageError
from rltool.memories import RandomMemory
from rltool.noises import EpsilonGreedy, Noise
from rltool.policy.networks import NETWORK_ARGUMENTS
from rltool.schedulers import Scheduler, TorchScheduler
from rltool.spaces import ActionCodec, Layout
from rltool.storage import Recipe, Spec
from rltool.storage.imports import name_of
from rltool.storage.recipes import split_spec

KINDS = ("model", "critic_model", "memory", "noise", "preprocessor", "scheduler")

# For each role: the standard scaler, and how many leading arguments the agent passes to it.
_SCALERS: dict[str, tuple[dict[str, Any], int]] = {
    "observations": ({"_target_": "rltool.preprocessors.RunningStandardScaler"}, 1),
    # Unclipped, because a rare large return must reach the critic whole.
    "values": ({"_target_": "rltool.preprocessors.RunningStandardScaler", "clip": None}, 1),
    "rewards": ({"_target_": "rltool.preprocessors.RewardScaler"}, 2),
}


@dataclass(frozen=True)
class Components:
    """Each is a recipe, an object that the user built, or None where the agent goes without."""

    model: Any
    critic_model: Recipe | None  # None where the critics are built like the policy
    memory: Any
    noise: Any
    scalers: dict[str, Recipe | None]
    scheduler: Any

    @classmethod
    def choose(
        cls, agent: str, defaults: Mapping[str, Any], given: Mapping[str, Spec]
    ) -> "Components":
        """A string among `defaults` says why the agent takes no component of that kind."""

        def one(kind: str, base: type | None = None, **signature: Any) -> Any:
            return _choose(agent, kind, given.get(kind), defaults[kind], base, signature)

        model, critic_model = one("model", **NETWORK_ARGUMENTS), None
        if spec := given.get("critic_model"):
            usual = {"_target_": model.target, **model.arguments}
            critic_model = _choose(agent, "critic_model", spec, usual, None, NETWORK_ARGUMENTS)
        return cls(
            model=model,
            critic_model=critic_model,
            memory=one("memory", RandomMemory, supplied=_MEMORY_FACTS, optional=_SIZES),
            noise=one("noise", Noise),
            scalers=_choose_scalers(agent, given.get("preprocessor"), defaults["preprocessor"]),
            scheduler=one("scheduler", Scheduler),
        )

    def describe(self) -> dict[str, Any]:
        """As plain data, which `choose` turns into the same components again."""
        described: dict[str, Any] = {
            kind: recipe.describe() if (recipe := getattr(self, kind)) else {"_target_": None}
            for kind in KINDS
            if kind != "preprocessor"
        }
        if self.critic_model is None:
            described["critic_model"] = None
        scalers = {role: recipe and recipe.describe() for role, recipe in self.scalers.items()}
        return described | {"preprocessor": scalers}

    @property
    def critic_class(self) -> Any:
        return self.critic_model and self.critic_model.target

    def build_memory(
        self,
        default_steps: int,
        num_envs: int,
        device: torch.device,
        frame_shape: tuple[int, ...],
        may_be_shared: bool,
    ) -> RandomMemory:
        memory = self.memory
        if isinstance(memory, Recipe):
            facts: dict[str, Any] = {"num_envs": num_envs, "device": device}
            if "max_size" in memory.arguments:
                size = memory.arguments["max_size"] or default_steps * num_envs
                facts |= {"max_size": size, "state_shape": frame_shape}
            else:
                facts["memory_size"] = memory.arguments.get("memory_size") or default_steps
            memory = memory.build(**facts)
        # A wider one is for several agents' scopes, which a collector checks.
        rows = min(memory.num_envs, num_envs) if may_be_shared else memory.num_envs
        if (rows, memory.device.type) != (num_envs, device.type):
            raise UsageError(
                f"The memory is for {memory.num_envs} envs on {memory.device}, and the agent for "
                f"{num_envs} on {device}. Give both the same num_envs and device. Only "
                "off-policy agents can share a memory, which then has the envs of them all."
            )
        return memory

    def build_scheduler(self) -> Scheduler:
        if isinstance(self.scheduler, Recipe) and is_a(self.scheduler, LRScheduler):
            return TorchScheduler(self._build_torch_scheduler)
        return build(self.scheduler)

    def _build_torch_scheduler(self, optimizer: Any, spec: Spec = None) -> Any:
        recipe = Recipe.of(spec, "scheduler.schedulers", leading=1) if spec else self.scheduler
        arguments = dict(recipe.arguments)
        if "schedulers" in arguments:  # the parts of a SequentialLR, on the same optimizer
            parts = [
                self._build_torch_scheduler(optimizer, part) for part in arguments["schedulers"]
            ]
            arguments["schedulers"] = parts
        return Recipe(recipe.target, recipe.name, arguments).build(optimizer=optimizer)


_in_use: WeakValueDictionary[int, Any] = WeakValueDictionary()
_MEMORY_FACTS = ("num_envs", "device", "state_shape")
_SIZES = ("memory_size", "max_size")  # the agent chooses these unless the user does


def build(component: Any) -> Any:
    """A noise or a scheduler has state, so an object that is in use already is copied."""
    if isinstance(component, Recipe):
        return component.build()
    if component is None:
        return None
    if _in_use.get(id(component)) is component:
        return copy.copy(component)  # `start` then gives the copy a state of its own
    _in_use[id(component)] = component
    return component


def setting_of(component: Any, name: str, default: Any = None) -> Any:
    if isinstance(component, Recipe):
        return component.arguments.get(name, default)
    return getattr(component, name, default)


def usual_model(observations: Layout, **mlp_settings: Any) -> dict[str, Any]:
    if any(leaf.is_image for leaf in observations.leaves):
        return {"_target_": "rltool.models.CNN"}
    return {"_target_": "rltool.models.MLP", **mlp_settings}


def check_noise(noise: Any, actions: ActionCodec) -> None:
    if noise is not None and is_a(noise, EpsilonGreedy) == actions.continuous:
        fitting = "gaussian or noise=ou" if actions.continuous else "epsilon_greedy"
        name = noise.target.__name__ if isinstance(noise, Recipe) else type(noise).__name__
        raise UsageError(f"{name} does not fit actions of {actions.layout}. Use noise={fitting}.")


def is_a(component: Any, base: type) -> bool:
    if isinstance(component, Recipe):
        return inspect.isclass(component.target) and issubclass(component.target, base)
    return isinstance(component, base)


def _choose(
    agent: str, kind: str, spec: Spec, default: Any, base: type | None, signature: dict[str, Any]
) -> Any:
    switched_off = isinstance(spec, Mapping) and spec.get("_target_", "") is None
    if switched_off and len(spec) > 1:
        raise UsageError(f"The {kind} is switched off, so it takes no settings: {dict(spec)}.")
    if isinstance(default, str):
        if not switched_off and spec not in (None, {}):
            raise UsageError(f"{agent} takes no {kind}: {default}. Leave {kind} out.")
        return None
    if switched_off:
        if kind != "noise":
            raise UsageError(f"{agent} needs a {kind}, so {kind}._target_ cannot be null.")
        return None
    if base is not None and isinstance(spec, base):
        return spec
    if isinstance(spec, str) and spec.isidentifier():
        package = "memories" if kind == "memory" else f"{kind.removeprefix('critic_')}s"
        raise UsageError(
            f"{kind}={spec} names a YAML file, which only the command line reads. In Python, and "
            f"as a _target_, name a class, such as one of rltool.{package}."
        )
    if isinstance(spec, nn.Module):
        raise UsageError(f"{kind} takes a class. Give objects by role: models={{role: network}}.")
    target = split_spec(spec, kind, default)[0]
    if kind == "scheduler" and inspect.isclass(target) and issubclass(target, LRScheduler):
        return Recipe.of(spec, kind, supplied=("optimizer",))
    if base is not None and inspect.isclass(target) and not issubclass(target, base):
        raise UsageError(f"A {kind} must derive from {name_of(base)}; {target.__name__} does not.")
    return Recipe.of(spec, kind, default, **signature)


def _choose_scalers(
    agent: str, spec: Spec, defaults: Mapping[str, Any]
) -> dict[str, Recipe | None]:
    """`defaults` has the roles that the agent has a use for. "standard" fills only those."""
    if spec in ("standard", "none"):
        spec = dict.fromkeys(_SCALERS, spec)
    if not isinstance(spec or {}, Mapping):
        raise UsageError(f"preprocessor must be standard, none or a mapping, not {spec!r}.")
    scalers: dict[str, Recipe | None] = dict.fromkeys(_SCALERS)
    for role, choice in {**defaults, **(spec or {})}.items():
        if role not in _SCALERS:
            raise UnknownSetting(f"preprocessor.{role}", _SCALERS)
        if choice in (None, False, "none") or (choice == "standard" and role not in defaults):
            continue
        if role not in defaults:
            raise UsageError(f"{agent} does not scale its {role}. Leave preprocessor.{role} out.")
        standard, leading = _SCALERS[role]
        standard = defaults[role] if isinstance(defaults[role], Mapping) else standard
        choice = None if choice in ("standard", True) else choice
        scalers[role] = Recipe.of(choice, f"preprocessor.{role}", standard, leading=leading)
    return scalers
