"""A policy as one function of tensors, from the env's observation to the env's action."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rltool.errors import UsageError
from rltool.policy.policy import Carry, Policy
from rltool.spaces import Leaf

_FLOAT32 = np.dtype(np.float32)
_EXACT_UP_TO = 2**24


class Port(NamedTuple):
    """An input or an output. `shape` leaves out the batch axis."""

    name: str
    dtype: np.dtype
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}[{', '.join(['batch', *map(str, self.shape)])}]"


class Standalone(nn.Module):
    """Takes a tensor for each of `inputs`, and gives one for each of `outputs`, or the only one.

    With `takes_float32`, the observation and the state are float32, whatever their spaces hold.
    """

    def __init__(self, policy: Policy, takes_float32: bool) -> None:
        super().__init__()
        self.policy = policy
        leaves = policy.observations.leaves
        self.inputs = [
            _float32_port(leaf) if takes_float32 else _port("obs", leaf) for leaf in leaves
        ]
        self.outputs = [_port("action", leaf) for leaf in policy.actions.layout.leaves]
        self.mask_leaves = [
            index
            for index, leaf in enumerate(leaves)
            if policy.masked and leaf.path[:1] == ("action_mask",)
        ]
        if policy.masked and not self.mask_leaves:
            self.inputs.append(Port("action_mask", np.dtype(bool), (sum(policy.actions.counts),)))
        for carry in policy.initial_carry(0):
            dtype = _FLOAT32 if takes_float32 else carry.numpy().dtype
            state = Port("state", dtype, tuple(carry.shape[1:]))
            self.inputs += [state, Port("first", np.dtype(bool), ())]
            self.outputs.append(state._replace(name="next_state"))
        self.has_state = self.inputs[-1].name == "first"
        self.eval()

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        policy, rows = self.policy, inputs[0].shape[0]
        leaves = policy.observations.leaves
        # Bytes become floats before all else, since TensorRT can do nothing else with them.
        observation = [
            part.to(torch.int64 if leaf.is_categorical else torch.float32)
            for part, leaf in zip(inputs, leaves, strict=False)
        ]
        if self.mask_leaves:
            masks = [observation[index].reshape(rows, -1).bool() for index in self.mask_leaves]
            observation.append(torch.cat(masks, 1))
        elif policy.masked:
            observation.append(inputs[len(leaves)])
        carry: Carry
        if self.has_state:
            carry, first = (inputs[-2].float(),), inputs[-1]
        else:
            carry, first = (), torch.zeros(rows, dtype=torch.bool)
        no_noise = torch.zeros(rows, policy.head.noise_size)
        action, carry, _ = policy.act(observation, carry, first, no_noise)
        outputs = (*policy.actions.decode(action), *(each.to(inputs[-2].dtype) for each in carry))
        return outputs if len(outputs) > 1 else outputs[0]


def as_arrays(outputs: Tensor | tuple[Tensor, ...]) -> list[np.ndarray]:
    return [part.numpy(force=True) for part in ([outputs] if torch.is_tensor(outputs) else outputs)]


def _float32_port(leaf: Leaf) -> Port:
    port = _port("obs", leaf)
    if leaf.is_categorical and max(-int(leaf.low.min()), int(leaf.high.max())) > _EXACT_UP_TO:
        raise UsageError(f"float32 cannot tell all values of {port.name} apart. Add inputs=space.")
    return port._replace(dtype=_FLOAT32)


def _port(root: str, leaf: Leaf) -> Port:
    return Port(".".join([root, *map(str, leaf.path)]), leaf.dtype, leaf.shape)
