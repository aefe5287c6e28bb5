"""A policy as one function of tensors, from the env's observation to the env's action."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rltool.arrays import torch_dtype
from rltool.policy.policy import Policy
from rltool.spaces import Leaf


class Port(NamedTuple):
    """An input or an output. `shape` leaves out the batch axis."""

    name: str
    dtype: np.dtype
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}[{', '.join(['batch', *map(str, self.shape)])}]"


class Standalone(nn.Module):
    """Takes a tensor for each of `inputs`, and gives one for each of `outputs`, or the only one."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy
        leaves = policy.observations.leaves
        self.inputs = [_port("obs", leaf) for leaf in leaves]
        self.outputs = [_port("action", leaf) for leaf in policy.actions.layout.leaves]
        self.mask_leaves = [
            index
            for index, leaf in enumerate(leaves)
            if policy.masked and leaf.path[:1] == ("action_mask",)
        ]
        if policy.masked and not self.mask_leaves:
            self.inputs.append(Port("action_mask", np.dtype(bool), (sum(policy.actions.counts),)))
        for carry in policy.initial_carry(0):
            state = Port("state", carry.numpy().dtype, tuple(carry.shape[1:]))
            self.inputs += [state, Port("first", np.dtype(bool), ())]
            self.outputs.append(state._replace(name="next_state"))
        self.has_state = self.inputs[-1].name == "first"
        self.eval()

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        policy, rows = self.policy, inputs[0].shape[0]
        leaves = policy.observations.leaves
        observation = [
            part.to(torch_dtype(leaf.stored_dtype))
            for part, leaf in zip(inputs, leaves, strict=False)
        ]
        if self.mask_leaves:
            masks = [inputs[index].reshape(rows, -1).bool() for index in self.mask_leaves]
            observation.append(torch.cat(masks, 1))
        elif policy.masked:
            observation.append(inputs[len(leaves)])
        if self.has_state:
            carry, first = inputs[-2:-1], inputs[-1]
        else:
            carry, first = (), torch.zeros(rows, dtype=torch.bool)
        no_noise = torch.zeros(rows, policy.head.noise_size)
        action, carry, _ = policy.act(observation, carry, first, no_noise)
        outputs = (*policy.actions.decode(action), *carry)
        return outputs if len(outputs) > 1 else outputs[0]


def as_arrays(outputs: Tensor | tuple[Tensor, ...]) -> list[np.ndarray]:
    return [part.numpy(force=True) for part in ([outputs] if torch.is_tensor(outputs) else outputs)]


def _port(root: str, leaf: Leaf) -> Port:
    return Port(".".join([root, *map(str, leaf.path)]), leaf.dtype, leaf.shape)
