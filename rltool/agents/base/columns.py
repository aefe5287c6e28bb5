"""The names under which an agent's memory keeps the parts of a transition."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rltool.memories import FrameMemory, RandomMemory
from rltool.policy import Policy
from rltool.policy.critic_state import state_names
from rltool.spaces import Layout


class Columns:
    """Declares them in the memory. An observation or a state has a column for each of its leaves.

    `acted` names what acting gives beside the action. `states` is what a critic sees apart.
    """

    def __init__(
        self, memory: RandomMemory, policy: Policy, acted: Sequence[str], states: Layout | None
    ) -> None:
        self.observation: list[str] = []
        self.next_observation: list[str] = []
        self._acted = ["action", *acted]
        state_leaves = states.leaves if states else ()
        self.state, self.next_state = state_names(len(state_leaves))
        self.of_extras = self.state + self.next_state  # which come in `Step.extras`

        for leaf in policy.observations.leaves:
            self.add_observed(memory, leaf.label("observation"), leaf.shape, leaf.stored_dtype)
        memory.create_tensor("action", (policy.actions.size,), policy.actions.dtype)
        for name in [*acted, "reward", "terminated", "truncated"]:
            if name == "first" and isinstance(memory, FrameMemory):
                continue  # it reads the flag, and has no need to keep it
            shape = (policy.carry_size,) if name == "carry" else ()
            is_flag = name in ("first", "terminated", "truncated")
            memory.create_tensor(name, shape, bool if is_flag else np.float32)
        for name, leaf in zip(self.of_extras, state_leaves * 2, strict=True):
            memory.create_tensor(name, leaf.shape, leaf.stored_dtype)

    def add_observed(
        self, memory: RandomMemory, name: str, shape: Sequence[int], dtype: Any
    ) -> None:
        """One more array of an observation, as it was before a step and after it."""
        self.observation.append(name)
        self.next_observation.append(f"next_{name}")
        memory.create_tensor(name, shape, dtype)
        memory.create_tensor(f"next_{name}", shape, dtype)
        self.recorded = [
            *self.of_extras,
            *self.observation,
            *self.next_observation,
            *(*self._acted, "reward", "terminated", "truncated", "valid"),
        ]

    @property
    def of_critic(self) -> list[str]:
        return self.state or self.observation

    @property
    def next_of_critic(self) -> list[str]:
        return self.next_state or self.next_observation
