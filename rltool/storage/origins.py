"""Where a checkpoint's code lies, which the checkpoint itself does not reveal.

It names a file by the end of its path. The whole path, and the folder that the run started in, are
noted in the user's state folder, and are also in the run's config.yaml.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, Self

from rltool.errors import UsageError
from rltool.storage.documents import read_json
from rltool.storage.files import write_json
from rltool.storage.trust import sign, state_folder

_NAMING_CODE = ("id", "_target_", "wrappers")


@dataclass(frozen=True)
class Origin:
    working_directory: Path
    files: list[Path]

    @classmethod
    def of(cls, description: Any, working_directory: str | Path) -> Self:
        named: set[Path] = set()

        def collect(file: Path) -> Path:
            named.add(file)
            return file

        _with_files(description, collect)
        return cls(Path(working_directory), sorted(filter(Path.is_absolute, named)))

    def note(self) -> str | None:
        """Returns the name to recall it by, which tells nothing to anyone without the key."""
        record = {
            "working_directory": str(self.working_directory),
            "files": [*map(str, self.files)],
        }
        name = sign(record)
        if name is not None and not _note_file(name).is_file():
            with suppress(UsageError):  # where the state folder is read-only, config.yaml serves
                write_json(_note_file(name), record)
        return name

    @classmethod
    def recall(cls, name: object) -> Self | None:
        try:
            record = read_json(_note_file(str(name)))
            return cls(Path(record["working_directory"]), [*map(Path, record["files"])])
        except (UsageError, OSError, KeyError):
            return None

    def shortened(self, description: Any) -> Any:
        return _with_files(
            description, lambda file: self._end(file) if file in self.files else file
        )

    def restored(self, description: Any) -> Any:
        def whole(end: Path) -> Path:
            if self.working_directory / end in self.files:
                return self.working_directory / end
            return next((file for file in self.files if _ends_with(file, end)), end)

        return _with_files(description, whole)

    def _end(self, file: Path) -> Path:
        """From the working directory, or else as little of the path as tells it from the others."""
        if file.is_relative_to(self.working_directory):
            return file.relative_to(self.working_directory)
        ends = (Path(*file.parts[-count:]) for count in range(1, len(file.parts) + 1))
        return next(end for end in ends if sum(_ends_with(each, end) for each in self.files) == 1)


def without_folders(description: Any) -> Any:
    """As it may be shown to others."""
    return Origin.of(description, Path.cwd()).shortened(description)


def without_paths(settings: Any) -> Any:
    """For settings that are only a record, and that nothing is built from."""
    if isinstance(settings, Mapping):
        return {key: without_paths(value) for key, value in settings.items()}
    if isinstance(settings, list):
        return [without_paths(item) for item in settings]
    is_path = isinstance(settings, str) and PurePath(settings).is_absolute()
    return PurePath(settings).name if is_path else settings


def _with_files(value: Any, change: Callable[[Path], Path], names_code: bool = False) -> Any:
    """A copy in which the file of each `file.py:Name` has gone through `change`."""
    if isinstance(value, Mapping):
        return {key: _with_files(item, change, key in _NAMING_CODE) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_files(item, change, names_code) for item in value]
    if names_code and isinstance(value, str):
        file, _, attribute = value.rpartition(":")
        if file.endswith(".py") and (changed := change(Path(file))) != Path(file):
            return f"{changed.as_posix()}:{attribute}"
    return value


def _ends_with(file: Path, end: Path) -> bool:
    return file.parts[-len(end.parts) :] == end.parts


def _note_file(name: str) -> Path:
    return state_folder() / "origins" / f"{Path(name).name}.json"
