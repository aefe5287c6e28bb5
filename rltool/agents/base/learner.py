"""What a trainer drives: one algorithm's agent, or a team of them."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar

import torch

from rltool import __version__
from rltool.agents.base.ranks import Ranks
from rltool.backends import Backend
from rltool.errors import Diverged, UsageError
from rltool.memories import RandomMemory
from rltool.policy import Policy
from rltool.settings import Natural, convert
from rltool.spaces import ActionCodec, Layout
from rltool.storage.checkpoints import Checkpoint, write_checkpoint
from rltool.storage.imports import command_name_of


class Learner(ABC):
    """A collector calls `act` and `record` for `learn_step` steps; then `learn` is due."""

    Settings: ClassVar[Any]
    default_num_envs: ClassVar[int] = 1  # on the command line
    env_attributes: ClassVar[tuple[str, ...]] = ()  # which the command line passes by name
    can_be_data_parallel: ClassVar[bool] = False
    can_use_gpu: ClassVar[bool] = True
    gains_from_staggering: ClassVar[bool] = False  # whether copies in step would mislead it
    is_offline: ClassVar[bool] = False  # whether it learns from a dataset alone

    settings: Any
    num_envs: int
    learn_step: int
    recurrent: bool
    device: torch.device
    backend: Backend

    def __init__(self, seed: int | None) -> None:
        # Without a seed it follows `torch.manual_seed`, as a network's weights would.
        seed = int(torch.randint(2**31, ())) if seed is None else convert(seed, Natural, "seed")
        self.ranks = Ranks()
        self.seed = self.ranks.own_seed(seed)
        self.timesteps = self.updates = 0  # timesteps are those of all ranks
        self.budget: int | None = None  # the run's length in timesteps, which schedules follow
        self.watched_info: dict[str, tuple[int, ...]] = {}  # what `record` needs of the env's info
        # Where `collect_rollouts` left off, which only that function and the trainers read.
        self.collector: Any = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy has collected from no env yet."""
        return vars(self) | {"collector": None}

    @classmethod
    def command_name(cls) -> str:
        return command_name_of(cls.__name__)

    @classmethod
    def check_ranks(cls) -> None:
        if Ranks().count > 1 and not cls.can_be_data_parallel:
            names = (each.command_name() for each in shipped() if each.can_be_data_parallel)
            raise UsageError(
                f"{cls.__name__} cannot train data-parallel. Start it without torchrun, or use one "
                f"of: {', '.join(sorted(names))}."
            )

    @abstractmethod
    def learn(self) -> dict[str, float]:
        """Learns from the memory, and returns metrics by their TensorBoard names."""

    @property
    @abstractmethod
    def policies(self) -> list[Policy]: ...

    @property
    def memories(self) -> list[RandomMemory]:
        """What it keeps beside its `state_dict`."""
        return [x for x in vars(self).values() if isinstance(x, RandomMemory) and x.is_saved]

    @classmethod
    def settings_for_clone(cls, clone: dict[str, Any]) -> dict[str, Any] | None:
        """Those for carrying on from that described policy of an offline agent, if it can."""
        return None

    def pool_timesteps(self, since: int) -> None:
        """Counts the timesteps that all ranks have made since that one, in place of this rank's."""
        self.timesteps = since + sum(self.ranks.each(self.timesteps - since))

    def save(self, path: str | Path) -> None:
        """Writes a checkpoint, which `load` and `rltool.load_policy` open. Only rank 0 writes."""
        if self.ranks.is_first:
            write_checkpoint(Path(path).expanduser(), self.describe(), self.state_dict())

    def load(self, path: str | Path) -> None:
        """Takes the models, optimizers and preprocessors from a checkpoint or a run directory.

        Counters, schedules and the memory stay this agent's own.
        """
        checkpoint = Checkpoint.open(path)
        self.check_fits(checkpoint)
        self.take_learned(checkpoint)

    @abstractmethod
    def check_fits(self, checkpoint: Checkpoint) -> None:
        """Comes before any loading, so that a misfit changes nothing."""

    @abstractmethod
    def take_learned(self, checkpoint: Checkpoint) -> None: ...

    def describe(self) -> dict[str, Any]:
        settings = json.loads(json.dumps(asdict(self.settings), default=repr))
        return {
            "rltool": __version__,
            "timesteps": self.timesteps,
            "agent": {"name": type(self).__name__, "seed": self.seed, **settings},
        }

    @abstractmethod
    def state_dict(self) -> dict[str, Any]: ...

    def upgraded_state(self, state: dict[str, Any]) -> dict[str, Any]:
        """A state that any release saved, as `state_dict` gives it today."""
        return state

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...


def check_loss(loss: float, timesteps: int, could_scale_more: bool = False) -> None:
    if not math.isfinite(loss):
        other = "scale large numbers with preprocessor=standard"
        other = other if could_scale_more else "look for huge rewards or observations in the env"
        raise Diverged(
            f"Training diverged: the loss is {loss} at timestep {timesteps}.\n"
            f"Lower agent.learning_rate, or {other}."
        )


def shipped(base: Any = Learner) -> Iterator[Any]:
    """rltool's own algorithms."""
    for each in base.__subclasses__():
        if each.__module__.startswith("rltool."):
            if not each.__abstractmethods__:
                yield each
            yield from shipped(each)


def shipped_by_command_name() -> dict[str, Any]:
    return {each.command_name(): each for each in shipped()}


def fitting_agents(observations: Layout, actions: ActionCodec, offline: bool = False) -> str:
    """A sentence on those that could learn one agent's env, and need no more than its spaces."""
    names = set()
    for each in shipped():
        is_of_kind = each.is_offline == offline and not each.env_attributes
        if is_of_kind and not each.misfit(observations, actions):
            with suppress(UsageError):  # as for actions without bounds
                each.plan(each.Settings(), observations, actions, {})
                names.add(each.command_name())
    return f"These agents would fit: {', '.join(sorted(names))}."


def refusal_of_team(agent: type) -> UsageError:
    return UsageError(
        f"{agent.__name__} trains one agent, and the env has several.\n"
        "To play one side of a game, set env.opponent=self. These agents would fit: ippo, mappo."
    )
