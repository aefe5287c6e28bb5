"""A CSV or Parquet file, which DuckDB reads a batch of rows at a time."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from rltool.errors import UsageError
from rltool.metrics import printable
from rltool.storage.extras import require_extra

SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")
_ROWS_AT_ONCE = 8192
_LINES_OF_A_MESSAGE = 3
_FORM = "A CSV file must be UTF-8, with equally many cells and the same ending in each row."


class TableFile:
    """Columns go by their place in `header`. Methods take and give pieces of SQL about a row."""

    def __init__(self, path: Path, name: str, has_decimal_comma: bool) -> None:
        for module in ("duckdb", "pyarrow"):
            require_extra("datasets", module, "Reading a table")
        import duckdb

        self._path, self._name, self._has_decimal_comma = path, name, has_decimal_comma
        self._errors = duckdb.Error
        # It would otherwise fetch extensions from the network.
        options: dict[str, Any] = {"autoinstall_known_extensions": False, "threads": 1}
        self._database, pattern = duckdb.connect(config=options), glob.escape(str(path))
        with self._explained():
            if is_parquet := path.suffix.lower() == ".parquet":
                self._rows = self._database.read_parquet(pattern, hive_partitioning=False)
                self.header: Sequence[str | None] = self._rows.columns
            else:  # As text, with the header as a row: names that repeat then stay as they are.
                self._rows = self._database.sql(
                    "FROM read_csv($path, header=false, all_varchar=true, comment='', "
                    "hive_partitioning=false)".replace("$path", _quoted(pattern, "'"))
                )
                self.header = self._first_filled_row()
        if len(self.header) < 2:  # DuckDB found no separator that cuts all rows alike.
            raise UsageError(f"{name} is no table of several columns. {_FORM}")
        self._cells = [_quoted(each, '"') for each in self._rows.columns]
        self._is_text = [str(each) == "VARCHAR" for each in self._rows.types]
        self._skipped = 0 if is_parquet else self._header_row + 1

    def _first_filled_row(self) -> Sequence[str | None]:
        rows = self._rows.limit(100).fetchall()
        # Above the header, a spreadsheet may have empty rows, or a title in one cell.
        filled = (row for row in rows if sum(bool(cell and cell.strip()) for cell in row) > 1)
        header = next(filled, rows[0] if rows else ())
        self._header_row = rows.index(header) if rows else 0
        return header

    def text(self, column: int) -> str:
        """NULL where the cell is empty."""
        return f"nullif(trim(CAST({self._cells[column]} AS VARCHAR)), '')"

    def number(self, column: int, reads_flags: bool = True) -> str:
        """NaN where the cell is empty or holds no number. As flags, true and y are 1, and n 0."""
        cell = self._cells[column]
        if not self._is_text[column]:
            return f"coalesce(TRY_CAST({cell} AS DOUBLE), 'nan')"
        # With decimal commas, a point would group thousands, and is refused.
        digits = f"translate({cell}, ',.', '.?')" if self._has_decimal_comma else cell
        truth = f"TRY_CAST(trim({cell}) AS BOOLEAN)::DOUBLE" if reads_flags else "NULL"
        return f"coalesce(TRY_CAST({digits} AS DOUBLE), {truth}, 'nan')"

    def count(self) -> int:
        with self._explained():
            return self._rows.count("*").fetchall()[0][0] - self._skipped

    def batches(self, expressions: Sequence[str]) -> Iterator[tuple[slice, list[np.ndarray]]]:
        """The numbers of some rows, and each expression's values there."""
        with self._explained():
            start = -self._skipped
            for batch in self._rows.project(", ".join(expressions)).to_arrow_reader(_ROWS_AT_ONCE):
                values = [x.to_numpy(zero_copy_only=False)[max(0, -start) :] for x in batch.columns]
                if len(values[0]):
                    yield slice(max(0, start), start + len(batch)), values
                start += len(batch)

    def texts_at(self, row: int, columns: Sequence[int]) -> Sequence[str | None]:
        # This connection may be in the middle of `batches`, and takes one query at a time.
        file = TableFile(self._path, self._name, self._has_decimal_comma)
        with closing(file), self._explained():
            cells = file._rows.project(", ".join(map(self.text, columns)))
            return cells.limit(1, row + self._skipped).fetchall()[0]

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (self._errors, OSError) as error:  # Arrow passes DuckDB's on as OSError.
            lines = [printable(line)[:200] for line in str(error).splitlines() if line.strip()]
            raise UsageError(
                f"{self._name} cannot be read. {_FORM}\n" + "\n".join(lines[:_LINES_OF_A_MESSAGE])
            ) from None


def _quoted(text: str, quote: str) -> str:
    return quote + text.replace(quote, 2 * quote) + quote
