"""What algorithms share that learn from a dataset alone, and never act while they learn."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from rltool.agents.base.components import Components, is_a, setting_of, usual_model
from rltool.agents.base.off_policy import OffPolicyAgent
from rltool.agents.base.replaying import fit_scalers, memory_of
from rltool.datasets.dataset import Dataset
from rltool.datasets.memory import DatasetMemory
from rltool.datasets.settings import HeldOutShare
from rltool.errors import UsageError
from rltool.memories import HindsightMemory
from rltool.memories.draw import Draw
from rltool.metrics import HELD_OUT_LOSS
from rltool.models import StochasticHead
from rltool.models.recurrent import run_network
from rltool.settings import Settings, convert
from rltool.spaces import ActionCodec, Layout

if TYPE_CHECKING:
    from gymnasium import Space

_MOST_JUDGED = 20_000  # held-out steps, so that judging takes less time than learning
_JUDGED_AT_ONCE = 256


@dataclass(kw_only=True)
class OfflineSettings(Settings):
    """As the first base of an offline agent's settings, it makes constants of those about envs."""

    learning_starts: ClassVar[int] = 0
    updates_per_timestep: ClassVar[float] = 1.0
    learn_step: ClassVar[int] = 50
    asymmetric_critic: ClassVar[bool] = False


class OfflineAgent(OffPolicyAgent):
    """It counts each update as a timestep, so that schedules, curves and intervals follow those."""

    is_offline = True
    can_share_memory = False

    _USUAL_UPDATES = 100_000  # for a loop that has not said how long it is

    @classmethod
    def default_components(cls, observations: Layout) -> dict[str, Any]:
        return cls.usual_components() | {
            "model": usual_model(observations, hidden=[128, 128], activation="relu"),
            "noise": "it never explores",
            "preprocessor": {"observations": "standard", "rewards": "standard"},
        }

    @classmethod
    def check(
        cls, settings: Any, components: Components, observations: Layout, actions: ActionCodec
    ) -> None:
        if is_a(components.memory, HindsightMemory):
            raise UsageError(
                f"memory=hindsight needs the env at hand, and {cls.__name__} has none."
            )
        super().check(settings, components, observations, actions)

    @classmethod
    def settings_for_clone(cls, clone: dict[str, Any]) -> dict[str, Any] | None:
        return {}

    def __init__(
        self, observation_space: "Space[Any]", action_space: "Space[Any]", **options: Any
    ) -> None:
        super().__init__(observation_space, action_space, **options)
        self.budget = self._USUAL_UPDATES
        self._held_out = np.zeros(0, np.int64)

    def reward_discount(self) -> float:
        """Rewards get a size of 1, which the published settings of these algorithms assume."""
        return 0.0

    def use_dataset(self, dataset: Dataset, *, held_out: float = 0.0) -> None:  # type: ignore[override]
        """The dataset takes the memory's place, and the scalers are fitted to it for good.

        That share of its episodes is not learned from, and serves `held_out_metrics`.
        """
        for name in ("memory_size", "max_size", "priorities", "recency"):
            if setting_of(self.components.memory, name):
                raise UsageError(
                    f"{type(self).__name__} draws evenly from the whole dataset, so memory.{name} "
                    "cannot apply. Leave it out."
                )
        is_held_out = dataset.held_out(convert(held_out, HeldOutShare, "held_out"))
        self.memory = memory_of(dataset, self, dataset.valid & ~is_held_out)
        self.dataset, self._held_out = dataset, np.flatnonzero(is_held_out)
        if not self.updates:
            fit_scalers(self, self.memory)
            self.policy.encoder.hold_statistics()
        self._scaled_steps = self.memory.steps

    def record(self, *_: Any, **__: Any) -> None:
        raise UsageError(
            f"{type(self).__name__} learns from a dataset, and collects nothing. Give it one with "
            "use_dataset, which rltool.record can make."
        )

    def check_collected(self) -> None:
        if not len(self.memory):
            raise UsageError(f"{type(self).__name__} has no data yet: call use_dataset first.")

    def learn(self) -> dict[str, float]:
        """Makes the updates that a trainer has counted out, or else `learn_step` of them."""
        self.check_collected()
        if self.timesteps <= self.updates:
            self.timesteps += self.learn_step
        return super().learn()

    def _earn(self, updates: int) -> None:
        self.timesteps += updates

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"offline": True}

    # Judging without an env

    @property
    def holds_out(self) -> bool:
        return bool(len(self._held_out))

    @torch.no_grad()
    def held_out_metrics(self) -> dict[str, float]:
        """How near the policy's actions are to those of the held-out episodes."""
        batches = [self._closeness(*each) for each in self._held_out_outputs()]
        names = batches[0] if batches else ()
        return {name: float(torch.cat([each[name] for each in batches]).mean()) for name in names}

    def _closeness(self, output: Tensor, action: Tensor, legal: Tensor | None) -> dict[str, Tensor]:
        head, actions = self.policy.head, self.actions
        own = head.act(output, output.new_zeros(len(output), head.noise_size), legal)
        amounts = 0 if actions.discrete else actions.amounts.size
        errors = (own - action)[:, :amounts].float()
        if isinstance(head, StochasticHead):
            found = {HELD_OUT_LOSS: -head.assess(output, action, legal)[0]}
        else:
            found = {HELD_OUT_LOSS: errors.square().mean(1)}
        if amounts:
            found["held_out/action_error"] = errors.abs().mean(1)
        if not actions.continuous:
            found["held_out/accuracy"] = (own == action)[:, amounts:].all(1).float()
        return found

    def _held_out_outputs(self) -> Iterator[tuple[Tensor, Tensor, Tensor | None]]:
        """The network's outputs with the logged actions and their masks, in the order of time."""
        memory, policy, entries = self.memory, self.policy, self._held_out
        if not self.holds_out:
            return
        assert isinstance(memory, DatasetMemory)
        # A recurrent policy must see every step, so it gets the first ones, and fewer.
        if self.recurrent:
            entries = entries[: _MOST_JUDGED // 4]
        entries = entries[:: -(-len(entries) // _MOST_JUDGED)]
        carry = torch.zeros(1, policy.carry_size, device=self.device)
        for start in range(0, len(entries), _JUDGED_AT_ONCE):
            chosen = entries[start : start + _JUDGED_AT_ONCE]
            draw = memory.with_histories(Draw(chosen, None, {}, memory, 1.0))
            columns = draw.gather(["action", *self.columns.observation]).values()
            arrays = [memory.are_first(chosen)[:, None], *columns]
            first, action, *observation = (torch.as_tensor(x, device=self.device) for x in arrays)
            output, carry = run_network(policy.network, policy.encoder(observation), first, carry)
            yield output, action, policy.legal(observation)
