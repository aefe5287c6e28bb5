"""A value for each state and action."""

import torch
from torch import Tensor, nn


class Table(nn.Module):
    """A value for each state and action. An `initial_value` above any return makes it explore."""

    def __init__(self, inputs: int, outputs: int, initial_value: float = 0.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.full((inputs, outputs), float(initial_value)))

    def forward(self, state: Tensor) -> Tensor:
        return self.weight.index_select(0, state)
