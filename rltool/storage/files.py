"""Writing a file so that it is either whole or as it was."""

import errno
import json
import math
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rltool.errors import UsageError

_SECONDS_FOR_A_READER = 10.0
_IN_USE = (5, 32)  # Windows' ERROR_ACCESS_DENIED and ERROR_SHARING_VIOLATION


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yields a scratch path to write to, which then takes the place of `path` in one step."""
    if path.is_dir():
        raise UsageError(f"Cannot write {path}: it is a folder. Name a file.")
    scratch = path.with_name(f".{path.name}.{os.getpid()}.partial")
    with failures_explained(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
            move(scratch, path)
        finally:
            scratch.unlink(missing_ok=True)


def move(source: Path, target: Path) -> Path:
    """Waits for readers, such as `rltool eval` or a virus scanner, as it must on Windows.

    There, a file that is open cannot be replaced, nor its folder renamed.
    """
    deadline = time.monotonic() + _SECONDS_FOR_A_READER
    while True:
        try:
            return source.replace(target)
        except PermissionError as error:
            if not is_in_use(error) or time.monotonic() > deadline:
                raise
        time.sleep(0.05)


def is_in_use(error: OSError) -> bool:
    return getattr(error, "winerror", None) in _IN_USE


@contextmanager
def failures_explained(path: Path) -> Iterator[None]:
    """A scope for writing to `path`."""
    try:
        yield
    except OSError as error:
        advice = " Free some space there." if error.errno in (errno.ENOSPC, errno.EDQUOT) else ""
        raise UsageError(f"Cannot write {path}: {error.strerror or error}.{advice}") from error


def write_json(path: str | Path, data: Any) -> None:
    with write_atomically(Path(path).expanduser()) as scratch:
        scratch.write_text(to_json(data, indent=2) + "\n", encoding="utf-8")


def to_json(data: Any, indent: int | None = None) -> str:
    """JSON that any reader takes: it has no word for NaN or infinity, so those become null."""
    return json.dumps(_plain(data), indent=indent, ensure_ascii=False)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's and torch's numbers and arrays
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
