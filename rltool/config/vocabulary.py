"""The names of the settings and envs, for shell completion.

Finding them takes torch and seconds, so they are kept on disk until rltool or its packages change.
"""

import json
import sys
import sysconfig
import zlib
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypeAlias

import rltool
from rltool.caches import cache_folder
from rltool.config.catalog import PACKAGED
from rltool.errors import UsageError

Keys: TypeAlias = dict[str, list[str]]  # by dotted key, its values where they are few


@dataclass(frozen=True)
class Vocabulary:
    envs: list[str]
    top_level: Keys
    by_class: dict[str, Keys]
    by_agent: dict[str, Keys]  # by the agent's class, a whole run with its usual components

    def settings(self, section: str, chosen: str | None, agent: str | None) -> Keys:
        """Of the `chosen` class, or else of the one that the agent takes for that section."""
        if chosen is not None:
            return self.by_class.get(chosen, {})
        run = self.by_agent.get(str(agent), self.by_agent[""])
        return {key: values for key, values in run.items() if key.startswith(f"{section}.")}


def load_vocabulary() -> Vocabulary:
    file, stamp = _cache_file(), _stamp()
    with suppress(OSError, ValueError, KeyError, TypeError):  # missing or damaged
        cached = json.loads(file.read_bytes())
        if cached["stamp"] == stamp:
            return Vocabulary(**cached["vocabulary"])

    from rltool.config.discovery import discover_vocabulary  # imports torch
    from rltool.storage import write_json

    vocabulary = discover_vocabulary()
    with suppress(UsageError):  # with no cache it is slow, but still right
        write_json(file, {"stamp": stamp, "vocabulary": asdict(vocabulary)})
    return vocabulary


def _cache_file() -> Path:
    """One for each installation."""
    return cache_folder() / f"completion-{_digest([sys.prefix, rltool.__file__])}.json"


def _stamp() -> str:
    """Installing or removing a package, which may bring envs, touches the packages' folder."""
    sources = [*Path(rltool.__file__).parent.rglob("*.py"), *PACKAGED.glob("*/*.yaml")]
    paths = [*sources, Path(sysconfig.get_path("purelib"))]
    return _digest(sorted((str(path), path.stat().st_mtime_ns) for path in paths if path.exists()))


def _digest(value: object) -> str:
    return f"{zlib.crc32(ascii(value).encode()):08x}"
