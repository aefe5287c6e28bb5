"""From what the user typed after `dataset=` to the data."""

import functools
import hashlib
import os
from contextlib import closing
from pathlib import Path
from typing import Any

from rltool.datasets.dataset import Dataset
from rltool.datasets.minari_files import METADATA, minari_spaces, read_minari
from rltool.datasets.settings import OF_TABLES, DatasetSettings
from rltool.datasets.table_columns import TableColumns
from rltool.datasets.table_file import SUFFIXES, TableFile
from rltool.datasets.tables import read_table
from rltool.errors import UsageError
from rltool.metrics import printable
from rltool.spaces import ActionCodec, Layout

Spaces = tuple[Layout, ActionCodec]


def load_dataset(
    path: str | os.PathLike[str], env: Any = None, *, trust: bool = False, **settings: Any
) -> Dataset:
    """Reads what `dataset=` takes. `settings` are those for a table, such as `columns`.

    With an `env`, the data is checked against its spaces. `trust` lets Minari make the env that a
    dataset names, which it needs only for one that does not state its spaces.
    """
    for name in settings.keys() & {"held_out", "share", "digest"}:
        raise UsageError(f"load_dataset takes no {name}. An agent's use_dataset takes the shares.")
    spaces = None
    if env is not None:
        prefix = "single_" if hasattr(env, "single_action_space") else ""
        actions = ActionCodec(Layout.of(getattr(env, f"{prefix}action_space"), "action"))
        spaces = Layout.of(getattr(env, f"{prefix}observation_space"), "observation"), actions
    return read_dataset(DatasetSettings.of({"path": os.fspath(path), **settings}), spaces, trust)


def read_dataset(settings: DatasetSettings, spaces: Spaces | None, trust: bool) -> Dataset:
    """`spaces` are the env's, if there is one."""
    path, usual = locate(settings.path), DatasetSettings(path="")
    name = printable(path.name)
    given = [key for key in OF_TABLES if getattr(settings, key) != getattr(usual, key)]
    if path.is_dir():
        if given:
            raise UsageError(
                f"dataset.{given[0]} is for a table, and {name} is none. Leave it out."
            )
        dataset = read_minari(_minari_folder(path), name, spaces, trust)
    else:
        if spaces and (stated := [key for key in given if key.endswith("_space")]):
            raise UsageError(f"The env has its own spaces, so set dataset.{stated[0]}=null.")
        dataset = read_table(path, name, settings, spaces)
    dataset.digest = digest_of(path)
    return dataset


def spaces_in(settings: DatasetSettings, trust: bool) -> Spaces:
    """Those that `read_dataset` gives it without an env. No step is read."""
    path = locate(settings.path)
    name = printable(path.name)
    if path.is_dir():
        return minari_spaces(_minari_folder(path), name, trust)
    with closing(TableFile(path, name, settings.decimal == "comma")) as file:
        columns = TableColumns(name, file.header, settings, None)
    return columns.observations, columns.actions


def locate(typed: str) -> Path:
    """The absolute path of a table, or of a Minari dataset's folder."""
    path = Path(typed).expanduser()
    if path.is_file():
        if path.suffix.lower() in SUFFIXES:
            return path.absolute()
        raise UsageError(
            f"dataset= takes a .csv or .parquet file, or a Minari dataset's folder, not {path}."
        )
    # Minari keeps its local datasets there. Asking it would create the folder.
    root = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()
    for folder in (path, root / typed):
        if (_minari_folder(folder) / METADATA).is_file():
            return folder.absolute()
    if path.is_dir():
        raise UsageError(f"{path} is no Minari dataset: it lacks data/{METADATA}.")
    raise UsageError(
        f"There is no file or folder {path}, and no such id among Minari's datasets in {root}.\n"
        "rltool downloads none. For a published one, run minari download first."
    )


def _minari_folder(path: Path) -> Path:
    return path / "data" if (path / "data").is_dir() else path


def digest_of(path: Path) -> str:
    """Of a table's bytes, or those of a Minari dataset's files with their names."""
    folder = _minari_folder(path)
    files = sorted(filter(Path.is_file, folder.rglob("*"))) if path.is_dir() else [path]
    digest = hashlib.sha256()
    for file in files:
        if not file.name.startswith(".") or file == path:  # File managers leave hidden ones.
            name = "" if file == path else file.relative_to(folder).as_posix()
            stat = file.stat()
            digest.update(os.fsencode(name) + _of_file(file, stat.st_size, stat.st_ctime_ns))
    return digest.hexdigest()[:24]


@functools.lru_cache(maxsize=64)
def _of_file(file: Path, size: int, changed_at: int) -> bytes:
    """A sweep asks once for each of its jobs."""
    try:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").digest()
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None
