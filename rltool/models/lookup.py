"""A first layer that reads rows of its weights, where another would multiply one-hot codes."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rltool.errors import UsageError
from rltool.models.layers import BatchRenorm, UnitLinear


class LookupLinear(nn.Module):
    """Gives what `layer` would, for a vector that has a value's number in place of its code.

    `lookups` has the count of values for each such column. `rows` is the layer's weight with a row
    for each input, so that reading a value's weights touches one run of memory.
    """

    plain_columns: Tensor
    plain_rows: Tensor
    lookup_columns: Tensor
    first_rows: Tensor

    def __init__(self, layer: nn.Linear, lookups: Mapping[int, int]) -> None:
        super().__init__()
        self.rows, self.bias = nn.Parameter(layer.weight.detach().T.contiguous()), layer.bias
        columns = torch.arange(layer.in_features - sum(lookups.values()) + len(lookups))
        widths = torch.tensor([lookups.get(column, 1) for column in range(len(columns))])
        starts = widths.cumsum(0) - widths
        is_lookup = torch.isin(columns, torch.tensor(list(lookups)))
        self.register_buffer("plain_columns", columns[~is_lookup], persistent=False)
        self.register_buffer("plain_rows", starts[~is_lookup], persistent=False)
        self.register_buffer("lookup_columns", columns[is_lookup], persistent=False)
        self.register_buffer("first_rows", starts[is_lookup], persistent=False)

    @property
    def lookup_table(self) -> Tensor:
        return self.rows

    @property
    def weight(self) -> Tensor:
        """A view of `rows`, in the shape that `nn.Linear` has."""
        return self.rows.T

    def forward(self, vector: Tensor) -> Tensor:
        numbers = vector.detach().index_select(1, self.lookup_columns).long() + self.first_rows
        output = self._read(numbers).sum(1) + self.bias
        if self.plain_rows.numel():
            plain = vector.index_select(1, self.plain_columns)
            output = output + plain @ self._read(self.plain_rows)
        return output

    def upgrade_state(self, state: dict[str, Any], prefix: str) -> None:
        """Takes the weights of a layer that was trained on one-hot codes."""
        if f"{prefix}weight" in state:
            state[f"{prefix}rows"] = state.pop(f"{prefix}weight").T

    def _read(self, numbers: Tensor) -> Tensor:
        rows = functional.embedding(numbers, self.rows)
        if rows.grad_fn is not None:
            metadata: Any = rows.grad_fn.metadata  # a dict, which torch's hints call a method
            metadata["row_numbers"] = numbers  # by which `LookupAdam` finds them
        return rows


def use_lookups(network: Any, lookups: Mapping[int, int]) -> None:
    """In one of rltool's networks, whose `input_layer` names the layer that takes the vector."""
    parent, _, name = network.input_layer.rpartition(".")
    if isinstance(network.get_submodule(network.input_layer), BatchRenorm):
        del network.get_submodule(parent)[0]  # It would make fractions of the rows' numbers.
    layer = network.get_submodule(network.input_layer)
    if isinstance(layer, UnitLinear):
        raise UsageError(
            "unit_weights would visit every row of a look-up after each step. Leave it out, or set "
            "agent.observe_as=one_hot."
        )
    setattr(network.get_submodule(parent), name, LookupLinear(layer, lookups))
