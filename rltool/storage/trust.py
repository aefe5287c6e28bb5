"""Opening someone else's checkpoint runs none of their code.

A checkpoint names the classes to build. One that this user made carries a signature from a key in
the user's state folder, and may name anything. Any other may name only well-known code. The rule is
enforced where imports happen, so no spelling of a description gets around it.
"""

import errno
import functools
import hmac
import json
import logging
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from rltool.errors import UsageError

# Importing these does nothing but register envs.
_ENV_PACKAGES = "gymnasium|ale_py|minigrid|popgym|gymnasium_robotics|highway_env|minatar"
_WELL_KNOWN = re.compile(
    rf"{_ENV_PACKAGES}"
    r"|rltool\.(models|noises|preprocessors)\.[A-Z]\w*"
    r"|(gymnasium|minigrid|popgym)\.wrappers\.(vector\.)?(?!RecordVideo)[A-Z]\w*"  # it writes files
)
_KEY_BYTES = 32

_untrusted_source: ContextVar[Path | None] = ContextVar("untrusted_source", default=None)


@contextmanager
def only_well_known_code(source: Path) -> Iterator[None]:
    token = _untrusted_source.set(source)
    try:
        yield
    finally:
        _untrusted_source.reset(token)


def is_well_known_package(name: str) -> bool:
    """Whether someone else's checkpoint may name code in it."""
    return name == "rltool" or name in _ENV_PACKAGES.split("|")


def check_permitted(code: str) -> None:
    source = _untrusted_source.get()
    if source is not None and not _WELL_KNOWN.fullmatch(code):
        raise UsageError(
            f"{source} was not made by you on this machine, and opening it would run {code}.\n"
            "If you trust that code, add trust=true (in Python, trust=True)."
        )


def sign(description: dict[str, Any]) -> str | None:
    try:
        return _signature(description, _read_key() or _create_key())
    except OSError as error:
        _warn_of_no_key(_chosen_state_folder(), error.strerror)
        return None


@functools.cache  # every save signs several files
def _warn_of_no_key(folder: Path | None, reason: str | None) -> None:
    logging.getLogger("rltool").warning(
        "Cannot keep a signing key in %s (%s), so checkpoints that name your own code will "
        "ask for trust=true. RLTOOL_STATE_DIR moves the key.",
        folder or "the home folder",
        reason,
    )


def is_signed_by_this_user(description: dict[str, Any], signature: Any) -> bool:
    try:
        key = _read_key()
        return key is not None and hmac.compare_digest(_signature(description, key), signature)
    except (OSError, TypeError):  # no readable key, or something that no signature looks like
        return False


def _signature(description: dict[str, Any], key: bytes) -> str:
    # Through JSON first, so that the text is the same before writing and after reading.
    text = json.dumps(json.loads(json.dumps(description)), sort_keys=True)
    return hmac.new(key, text.encode(), "sha256").hexdigest()


def _chosen_state_folder() -> Path | None:
    if chosen := os.environ.get("RLTOOL_STATE_DIR"):
        return Path(chosen)
    if shared := os.environ.get("XDG_STATE_HOME"):
        return Path(shared, "rltool")
    try:
        return Path.home() / ".local" / "state" / "rltool"
    except RuntimeError:  # a container's user may have no home
        return None


def state_folder() -> Path:
    if (folder := _chosen_state_folder()) is None:
        raise OSError(errno.ENOENT, "this user has none")
    return folder


def _key_path() -> Path:
    return state_folder() / "signing-key"


def _read_key() -> bytes | None:
    if not _key_path().exists():
        return None
    if len(key := _key_path().read_bytes()) < _KEY_BYTES:  # anybody could sign with an empty one
        raise OSError(errno.EINVAL, "the key there is damaged; delete it")
    return key


def _create_key() -> bytes:
    path = _key_path()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_suffix(f".{secrets.token_hex(8)}")
    scratch.touch(mode=0o600)
    try:
        scratch.write_bytes(secrets.token_bytes(_KEY_BYTES))
        with suppress(FileExistsError):  # of two first runs at once, both use the winner's key
            path.hardlink_to(scratch)
    finally:
        scratch.unlink()
    return path.read_bytes()
