"""A run's `objects/`: a pickle of each object that it was given from Python, and a record of it."""

import hashlib
import io
import pickle
import secrets
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from rltool.errors import UsageError
from rltool.storage.documents import read_json
from rltool.storage.files import write_atomically, write_json
from rltool.storage.trust import is_signed_by_this_user, sign

_FOLDER = "objects"
_MOST_BYTES = 100 * 2**20
PROCESS = secrets.token_hex(8)


@dataclass
class KeptObject:
    file: Path
    record: dict[str, Any]
    is_trusted: bool

    @property
    def why_not(self) -> str | None:
        """Why the run has no pickle of it, as the end of a sentence."""
        return self.record.get("why_not")

    @property
    def is_loaded(self) -> bool:
        return "_loaded" in vars(self)

    def load(self) -> Any:
        return self._loaded

    @cached_property
    def _loaded(self) -> Any:
        if self.why_not:
            raise self._missing(f"the run could not keep it, since {self.why_not}")
        if not self.is_trusted:
            raise UsageError(
                f"{self.file} was not made by you on this machine, and opening it can run any "
                "code.\nIf you trust the run, add trust=true (in Python, trust=True)."
            )
        data = self.file.read_bytes() if self.file.is_file() else b""
        if hashlib.sha256(data).hexdigest() != self.record.get("sha256"):
            raise self._missing(f"{self.file} is gone or damaged")
        is_from_here = self.record.get("process") == PROCESS
        try:
            return (_ApartUnpickler if is_from_here else pickle.Unpickler)(io.BytesIO(data)).load()
        except Exception as error:  # A package may be missing, or be of another version.
            reason = f"{type(error).__name__}: {error}"
            raise self._missing(f"the run's copy does not open here ({reason})") from None

    def _missing(self, reason: str) -> UsageError:
        key, name = self.record.get("key", ""), self.record["reference"].rpartition(":")[2]
        if key.endswith("model"):
            advice = "Give a fresh network to rltool.load_policy(RUN, network=...)."
        else:
            is_env = key in ("env", "eval_env")
            typed = f"{key}=file.py:Name" if is_env else f"'{key}={{_target_:file.py:function}}'"
            *sections, last = key.split(".")
            in_python = f"{last}=..."
            if sections:
                nested = "".join(f'{{"{each}": ' for each in [*sections[1:], last])
                in_python = f"{sections[0]}={nested}...{'}' * len(sections)}"
            advice = f"Give it again: {in_python} in Python, or {typed} on the command line."
        return UsageError(f"{key} was {name}, an object from Python, and {reason}.\n{advice}")


class _ApartUnpickler(pickle.Unpickler):
    """cloudpickle would put the saved methods into the class that the user still works with."""

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if name != "_make_skeleton_class":
            return found
        return lambda *arguments: found(*arguments[:4], None, *arguments[5:])


class _TooLarge(Exception):
    pass


class _Capped(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > _MOST_BYTES:
            raise _TooLarge
        return super().write(data.raw() if isinstance(data, pickle.PickleBuffer) else data)


def keep(target: Any, reference: str, key: str, run_dir: Path) -> KeptObject:
    """`key` is the setting that holds it."""
    import cloudpickle  # type: ignore[import-untyped]

    digest, _, name = reference.removeprefix("python#").partition(":")
    file = run_dir / _FOLDER / f"{name}-{digest}.pickle"
    record = {"reference": reference, "key": key, "process": PROCESS}
    try:
        cloudpickle.dump(target, stream := _Capped())
    except _TooLarge:
        record["why_not"] = f"it takes more than {_MOST_BYTES // 2**20} MB"
    except Exception as error:  # What cannot be pickled may raise anything.
        record["why_not"] = f"it cannot be pickled ({error})"
    else:
        record["sha256"] = hashlib.sha256(stream.getbuffer()).hexdigest()
        with write_atomically(file) as scratch:
            scratch.write_bytes(stream.getbuffer())
    write_json(file.with_suffix(".json"), record | {"signature": sign(record)})
    return KeptObject(file.absolute(), record, is_trusted=True)


def read_kept(run_dir: Path, trust: bool) -> dict[str, KeptObject]:
    """By reference. Nothing is unpickled yet."""
    found = {}
    for file in (run_dir / _FOLDER).absolute().glob("*.json"):
        try:
            record = read_json(file)
        except UsageError:  # Whoever needs the object is told that the run lacks it.
            continue
        is_own = is_signed_by_this_user(record, record.pop("signature", None))
        kept = KeptObject(file.with_suffix(".pickle"), record, trust or is_own)
        found[str(record.get("reference"))] = kept
    return found
