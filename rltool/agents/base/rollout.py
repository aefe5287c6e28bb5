"""A rollout: the latest steps, which are learned from once and then dropped."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from rltool.agents.base.components import Components, is_a, setting_of
from rltool.errors import UsageError
from rltool.memories import FrameMemory, RandomMemory


class Samples(NamedTuple):
    """Transitions on the first axis. Values are in the critic's own units, after any scaler."""

    action: Tensor
    log_prob: Tensor
    advantage: Tensor
    value: Tensor
    value_target: Tensor
    observation: tuple[Tensor, ...]
    state: tuple[Tensor, ...] = ()  # what an asymmetric critic sees in the observation's place
    # For a recurrent model: `first`, and the policy's and the critic's carry before each step.
    recurrence: tuple[Tensor, ...] = ()


def check_rollout_memory(agent: str, components: Components) -> None:
    memory = components.memory
    replays = setting_of(memory, "n_step", 1) > 1 or setting_of(memory, "priorities")
    if replays or is_a(memory, FrameMemory):
        raise UsageError(
            f"{agent} learns from its latest steps and then drops them, so priorities, n-step "
            "returns and frame memories do not apply. Leave memory out, or use an off-policy "
            "agent: dqn for discrete actions, sac for continuous ones."
        )


def make_room(memory: RandomMemory, n_steps: int) -> None:
    """So that no step is overwritten before it has been learned from."""
    if (needed := memory.steps + n_steps) > memory.memory_size:
        memory.grow(max(needed, 2 * memory.steps))


def flat(tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    return tuple(tensor.flatten(0, 1) for tensor in tensors)
