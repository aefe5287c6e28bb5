"""Keeps the vocabulary on disk until rltool or its packages change: finding it takes seconds."""

import json
import sys
import sysconfig
import zlib
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import rltool
from rltool.caches import cache_folder
from rltool.config.catalog import PACKAGED
from rltool.config.vocabulary import Vocabulary
from rltool.errors import UsageError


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
