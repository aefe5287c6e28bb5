"""A table with a row for each step, as a dataset.

It is read twice: once to put the rows in order and find where episodes end, and once to write
their values straight into their places. So it never lies in memory as a whole.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from rltool.datasets.dataset import BadCell, Dataset, as_flags, check_fits
from rltool.datasets.settings import DatasetSettings
from rltool.datasets.table_columns import TableColumns
from rltool.datasets.table_file import TableFile
from rltool.errors import UsageError
from rltool.metrics import printable
from rltool.spaces import ActionCodec, Layout

_FLAGS = ("terminated", "truncated")
_OF_A_STEP = ("observation", "next_observation", "action", "reward", "action_mask", "next_mask")
_NOWHERE = -1


def read_table(
    path: Path, name: str, settings: DatasetSettings, spaces: tuple[Layout, ActionCodec] | None
) -> Dataset:
    with closing(TableFile(path, name, settings.decimal == "comma")) as file:
        return _Reader(file, name, TableColumns(name, file.header, settings, spaces)).read()


class _Reader:
    def __init__(self, file: TableFile, name: str, columns: TableColumns) -> None:
        self._file, self._name, self._columns = file, name, columns
        self._numbers = columns.numbers
        self._has_next = "next_observation" in columns.numbers

    def read(self) -> Dataset:
        columns, rows = self._columns, self._file.count()
        check_fits(self._name, columns.observations, columns.actions, rows)
        dataset = self._laid_out(rows)
        roles = [role for role in _OF_A_STEP if role in self._numbers]
        wanted = [self._file.number(column) for role in roles for column in self._numbers[role]]
        cuts = np.cumsum([len(self._numbers[role]) for role in roles])[:-1]
        for span, values in self._file.batches(wanted):
            self._put(
                dataset, span, dict(zip(roles, np.split(np.stack(values, 1), cuts, 1), strict=True))
            )
        dataset.lacks = [role for role in ("reward", "terminated") if columns.leaves_out(role)]
        dataset.finish()
        return dataset

    def _laid_out(self, rows: int) -> Dataset:
        """With its ends marked. Notes each row's entry, and whether it is a step and a last one."""
        facts = self._facts(rows)
        order = self._order(facts)
        ends = self._ends(facts, order)
        terminated, truncated = (facts.pop(flag)[order] for flag in _FLAGS)
        facts.clear()
        # Without next observations, a last row is there to show where the one before it led.
        is_step = ~ends | terminated | self._has_next
        is_kept = is_step | ~np.roll(ends, 1)
        sizes = is_kept.astype(np.int8) + (ends & is_step)
        entries = np.cumsum(sizes, dtype=np.int64) - sizes
        if not is_step.any():
            raise UsageError(
                f"{self._name} holds no step with what followed it. It needs rows, and either "
                "columns next_observation or episodes of several rows."
            )
        columns, masked = self._columns, "action_mask" in self._numbers
        total = int(entries[-1] + sizes[-1])
        dataset = Dataset(self._name, columns.observations, columns.actions, total, masked)
        dataset.omits_last_rows = not is_step.all()
        dataset.terminated[entries[terminated]] = True
        dataset.truncated[entries[truncated & is_step]] = True
        self._entries = np.full(rows, _NOWHERE)
        self._is_step, self._is_last_step = np.zeros((2, rows), bool)
        self._entries[order] = np.where(is_kept, entries, _NOWHERE)
        self._is_step[order], self._is_last_step[order] = is_step, ends & is_step
        return dataset

    def _facts(self, rows: int) -> dict[str, np.ndarray]:
        """Of each row, what decides its place."""
        file, numbers = self._file, self._numbers

        def hashed(role: str) -> str:
            cells = (f"TRY_CAST({file.number(column)} AS FLOAT) + 0" for column in numbers[role])
            return f"hash({', '.join(cells)})"

        used = dict.fromkeys(column for role in numbers.values() for column in role)
        wanted = {"is_empty": f"coalesce({', '.join(map(file.text, used))}) IS NULL"}
        wanted |= {x: file.number(numbers[x][0]) for x in ("step", *_FLAGS) if x in numbers}
        if "episode" in numbers:  # It may be a name, or a number with more digits than a float.
            (column,) = numbers["episode"]
            text, wanted["episode"] = file.text(column), file.number(column, reads_flags=False)
            is_plain = f"abs({wanted['episode']}) < 1e15"
            wanted["label"] = (
                f"CASE WHEN {text} IS NULL THEN 0 WHEN {is_plain} THEN 1 ELSE hash({text}) END"
            )
        if self._has_next:
            wanted |= {role: hashed(role) for role in ("observation", "next_observation")}

        facts = {flag: np.zeros(rows, bool) for flag in ("is_empty", *_FLAGS)}
        for span, values in file.batches([*wanted.values()]):
            batch = dict(zip(wanted, values, strict=True))
            with self._cells_named(span, filled := ~batch["is_empty"]):
                for flag in batch.keys() & _FLAGS:
                    batch[flag] = as_flags(flag, np.where(filled, batch[flag], 0)[filled])
                    facts[flag][span][filled] = batch.pop(flag)
                for role, bad in self._unusable(batch):
                    if bad[filled].any():
                        raise BadCell(role, int(bad[filled].argmax()), 0, "no finite number")
            for name, each in batch.items():
                if name not in facts:
                    facts[name] = np.zeros(rows, each.dtype)
                facts[name][span] = each
        return facts

    @staticmethod
    def _unusable(batch: dict[str, np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
        if "label" in batch:
            yield "episode", batch["label"] == 0
        if "step" in batch:
            yield "step", ~np.isfinite(batch["step"])

    def _order(self, facts: dict[str, np.ndarray]) -> np.ndarray:
        """The rows that are not empty, by episode and step. Equal ones keep the file's order."""
        if "episode" in facts:
            np.nan_to_num(facts["episode"], copy=False, nan=np.inf)
        keys = [facts[name] for name in ("step", "label", "episode") if name in facts]
        order = np.lexsort(keys) if keys else np.arange(len(facts["is_empty"]))
        return order[~facts["is_empty"][order]]

    def _ends(self, facts: dict[str, np.ndarray], order: np.ndarray) -> np.ndarray:
        """In that order, the rows that the next does not go on from."""
        before, after = order[:-1], order[1:]
        goes_on = np.ones(len(before), bool)
        for name in facts.keys() & {"episode", "label"}:
            goes_on &= facts[name][before] == facts[name][after]
        is_over = (facts["terminated"] | facts["truncated"])[before]
        if "step" in facts:
            strides = facts["step"][after] - facts["step"][before]
            self._refuse_step(after, goes_on & (strides == 0), "which this episode has twice")
            if not self._has_next:
                cause = (
                    "so steps are missing before it. If only the order of the rows counts, set "
                    "dataset.columns.step=null"
                )
                self._refuse_step(after, goes_on & ~is_over & (strides != 1), cause)
        if self._has_next:
            goes_on &= facts["next_observation"][before] == facts["observation"][after]
        return np.append(~goes_on | is_over, True)[: len(order)]

    def _refuse_step(self, rows: np.ndarray, is_bad: np.ndarray, cause: str) -> None:
        if is_bad.any():
            row, (column,) = int(rows[is_bad.argmax()]), self._numbers["step"]
            raise self._refusal(row, column, f"{self._file.texts_at(row, [column])[0]}, {cause}")

    def _put(self, dataset: Dataset, span: slice, cells: dict[str, np.ndarray]) -> None:
        entries, is_step, is_last = (
            x[span] for x in (self._entries, self._is_step, self._is_last_step)
        )

        def parts(role: str, layout: Layout, rows: np.ndarray) -> list[np.ndarray]:
            cuts = np.cumsum([leaf.size for leaf in layout.leaves])[:-1]
            return np.split(cells[role][rows], cuts, 1)

        with self._cells_named(span, seen := entries != _NOWHERE):
            dataset.put_observations(
                entries[seen], parts("observation", dataset.observations, seen)
            )
            if "action_mask" in cells:
                dataset.put_masks(entries[seen], cells["action_mask"][seen])
        with self._cells_named(span, is_last):
            # After termination nothing is valued, so the last observation can stand in.
            role = "next_observation" if self._has_next else "observation"
            reached = parts(role, dataset.observations, is_last)
            dataset.put_observations(entries[is_last] + 1, reached, role)
        if "next_mask" in cells:
            with self._cells_named(span, is_cut := is_last & ~dataset.terminated[entries]):
                dataset.put_masks(entries[is_cut] + 1, cells["next_mask"][is_cut], "next_mask")
        with self._cells_named(span, is_step):
            rewards = cells["reward"][is_step, 0] if "reward" in cells else np.zeros(is_step.sum())
            dataset.put_steps(
                entries[is_step], parts("action", dataset.actions.layout, is_step), rewards
            )

    @contextmanager
    def _cells_named(self, span: slice, chosen: np.ndarray) -> Iterator[None]:
        """A scope that works on the `chosen` ones among those rows."""
        try:
            yield
        except BadCell as error:
            row = span.start + int(np.flatnonzero(chosen)[error.row])
            column = self._numbers[error.role][error.column]
            (text,), cause = self._file.texts_at(row, [column]), error.cause
            if text is None:
                cause = "no value"
            elif cause.startswith(("nan", "no ")):
                cause = f"{printable(text[:80])!r}, which is no number"
                cause += ". For decimal commas, add dataset.decimal=comma" * ("," in text)
                if error.role == "step":
                    cause += ". If the rows are oldest first, set dataset.columns.step=null"
            raise self._refusal(row, column, cause) from None

    def _refusal(self, row: int, column: int, cause: str) -> UsageError:
        roles = [role for role in ("episode", "step") if role in self._numbers]
        texts = self._file.texts_at(row, [self._numbers[role][0] for role in roles] or [column])
        known = [f"{role} {printable(x)}" for role, x in zip(roles, texts, strict=False) if x]
        place = f"row {row + 1:,} under the header" + (f" ({', '.join(known)})" if known else "")
        name = printable(self._columns.header[column])
        return UsageError(f"In {self._name}, {place}, the column {name} has {cause}.")
