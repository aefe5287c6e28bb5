"""Adam for networks that look rows up in large tables: a step costs only the rows that it read."""

import math
from collections.abc import Collection, Iterable, Iterator
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import GradientEdge

from rltool.optim.adam import Adam, log_of

_ROWS_IN_A_TURN = 1024


class LookupAdam(Adam):
    """A row of one of the `tables` moves only in a step that read it.

    Plain Adam would spread that move over the following steps, through its momentum. Here the row
    makes it at once, after it has caught up on the decay that it missed.
    `gradient_of` and `apply` remain plain Adam's, over all rows.
    """

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        learning_rate: float,
        tables: Collection[Tensor],
        **options: Any,
    ) -> None:
        super().__init__(parameters, learning_rate, **options)
        ends = accumulate((each.numel() for each in self.parameters), initial=0)
        self._tables: list[_Table] = []
        self._others: list[nn.Parameter] = []
        self._spans: list[slice] = []  # of the others in the flat buffer, with neighbours joined
        for parameter, (start, stop) in zip(self.parameters, pairwise(ends), strict=True):
            if any(parameter is table for table in tables):
                self._tables.append(_Table(parameter, slice(start, stop)))
                continue
            self._others.append(parameter)
            if self._spans and self._spans[-1].stop == start:
                start = self._spans.pop().start
            self._spans.append(slice(start, stop))

    def minimize(self, loss: Tensor) -> None:
        reads = [(table, node) for table in self._tables for node in table.reads_behind(loss)]
        edges = [GradientEdge(node, 0) for _, node in reads]
        found = torch.autograd.grad(loss, [*self._others, *edges], allow_unused=True)  # type: ignore[arg-type]
        with torch.no_grad():
            pairs = zip(self._others, found, strict=False)
            others = [torch.zeros_like(weight) if part is None else part for weight, part in pairs]
            by_table: dict[_Table, list[tuple[Tensor, Tensor]]] = {}
            for (table, node), gradient in zip(reads, found[len(others) :], strict=True):
                by_table.setdefault(table, []).append((node.metadata["row_numbers"], gradient))
            sums = {table: table.summed(parts) for table, parts in by_table.items()}
            parts = [*others, *(total for _, _, total in sums.values())]
            sizes = [span.stop - span.start for span in self._spans]
            sizes += [total.numel() for _, _, total in sums.values()]
            clipped = self._clipped(torch.cat([part.reshape(-1) for part in parts])).split(sizes)

            self._steps += 1
            for span, gradient in zip(self._spans, clipped, strict=False):
                self._move(span, gradient)
            for table, gradient in zip(sums, clipped[len(self._spans) :], strict=True):
                rows, holders, total = sums[table]
                self._move_rows(table, rows, gradient.view_as(total).index_select(0, holders))
            self._finish_step()

    def _move_rows(self, table: "_Table", rows: Tensor, gradient: Tensor) -> None:
        """A row that is named twice has its whole gradient both times, and is written alike."""
        beta, weights, squares = self._square_decay, table.of(self.flat), table.of(self._square)
        waited = (self._steps - table.moved_at.index_select(0, rows))[:, None]
        square = (
            squares.index_select(0, rows) * (waited * log_of(beta)).exp()
            + (1 - beta) * gradient * gradient
        )
        root = self._bias_correction(beta).sqrt()
        step = gradient / (square.sqrt() + self._epsilon * root) * (self.learning_rate * root)
        before = weights.index_select(0, rows)
        if self._weight_decay:
            before = before * (waited * (-self.learning_rate * self._weight_decay).log1p()).exp()
        weights[rows] = before - step
        squares[rows] = square
        table.moved_at[rows] = self._steps

    def restart(self) -> None:
        super().restart()
        for table in self._tables:
            table.moved_at.zero_()

    def lead(self, follower: Tensor, tau: float) -> None:
        """A table's rows take turns, and each then moves as far as all the calls would take it."""
        if tau == 1:
            super().lead(follower, tau)
            return
        for span in self._spans:
            follower[span].lerp_(self.flat[span], tau)
        for table in self._tables:
            rows, copy = table.next_turn(), table.of(follower)
            share = 1 - (1 - tau) ** len(table.turns)
            trained = table.of(self.flat).index_select(0, rows)
            copy[rows] = copy.index_select(0, rows).lerp(trained, share)

    def state_dict(self) -> dict[str, Tensor]:
        state = super().state_dict()
        for index, table in enumerate(self._tables):
            state |= {f"moved_at.{index}": table.moved_at, f"turn.{index}": table.turn}
        return state

    def upgrade_state(self, state: dict[str, Any], prefix: str) -> None:
        """Takes plain Adam's state for the same layers, in which each table was transposed."""
        if "moved_at.0" in state or getattr(state.get("square"), "shape", None) != self.flat.shape:
            return
        for name in ("mean", "square"):
            moments = state[name] = state[name].clone()
            for table in self._tables:
                transposed = moments[table.span].view(table.weights.T.shape)
                table.of(moments).copy_(transposed.T.clone())
        for index, table in enumerate(self._tables):
            state[f"moved_at.{index}"] = state["steps"].expand(len(table.weights))
            state[f"turn.{index}"] = torch.zeros_like(table.turn)


def adam_for(
    parameters: list[nn.Parameter],
    networks: Iterable[nn.Module],
    learning_rate: float,
    **options: Any,
) -> Adam:
    """For those parameters of the networks, with what their layers ask of an optimizer.

    A layer may name a `lookup_table` among its weights, and have an `after_optimizer_step`.
    """
    trained = set(parameters)
    layers: Any = dict.fromkeys(layer for network in networks for layer in network.modules())
    layers = [layer for layer in layers if trained.intersection(layer.parameters(recurse=False))]
    hooks = [each.after_optimizer_step for each in layers if hasattr(each, "after_optimizer_step")]
    for hook in hooks:
        hook()  # so that the first step starts from such weights as all later ones
    if tables := [layer.lookup_table for layer in layers if hasattr(layer, "lookup_table")]:
        return LookupAdam(parameters, learning_rate, tables, after_step=hooks, **options)
    return Adam(parameters, learning_rate, after_step=hooks, **options)


class _Table:
    """`span` is where its `weights` lie in a flat buffer."""

    def __init__(self, weights: nn.Parameter, span: slice) -> None:
        self.weights, self.span = weights, span
        count, device = len(weights), weights.device
        self.moved_at = torch.zeros(count, device=device)  # for each row, the latest such step
        turns = math.ceil(count / _ROWS_IN_A_TURN)
        rows = torch.arange(turns * math.ceil(count / turns), device=device)
        self.turns = rows.clamp(max=count - 1).view(turns, -1)
        self.turn = torch.zeros(1, dtype=torch.int64, device=device)
        self._holders = torch.zeros(count, dtype=torch.int64, device=device)  # 0 between steps

    def of(self, flat: Tensor) -> Tensor:
        return flat[self.span].view(self.weights.shape)

    def reads_behind(self, loss: Tensor) -> Iterator[Any]:
        """The nodes of autograd's graph in which `LookupLinear` read rows of this table."""
        waiting, seen = [loss.grad_fn], set()
        while waiting:
            if (node := waiting.pop()) is None or node in seen:
                continue
            seen.add(node)
            earlier: list[Any] = [each for each, _ in node.next_functions]
            metadata: Any = node.metadata
            if "row_numbers" in metadata and earlier[0].variable is self.weights:
                yield node
            waiting += earlier

    def summed(self, parts: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor, Tensor]:
        """Adds up the gradients of equal rows, in shapes that do not depend on which are equal.

        Returns the rows that were read; for each, the place that holds its sum; and the sums, which
        are 0 in the other places.
        """
        rows = torch.cat([numbers.reshape(-1) for numbers, _ in parts])
        gradients = torch.cat([each.reshape(-1, self.weights.shape[1]) for _, each in parts])
        self._holders[rows] = torch.arange(len(rows), device=rows.device)
        holders = self._holders.index_select(0, rows)
        self._holders[rows] = torch.zeros_like(rows)
        return rows, holders, torch.zeros_like(gradients).index_add(0, holders, gradients)

    def next_turn(self) -> Tensor:
        rows = self.turns.index_select(0, self.turn)[0]
        self.turn.copy_(torch.where(self.turn + 1 < len(self.turns), self.turn + 1, 0))
        return rows
