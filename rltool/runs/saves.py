"""The checkpoints that a run resumes from: a folder for each, which is whole or not there."""

import hashlib
import logging
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rltool.errors import UsageError
from rltool.storage import write_atomically
from rltool.storage.archives import Damaged, read_archive, write_archive
from rltool.storage.checkpoints import Checkpoint, step_name, write_checkpoint
from rltool.storage.files import failures_explained, is_in_use, move
from rltool.storage.trust import is_signed_by_this_user, sign

_STATE, _ENV = "state.safetensors", "env.pickle"


@dataclass(frozen=True)
class Save:
    folder: Path
    timesteps: int
    agents: dict[str, dict[str, Any]]  # the state of each, by name
    state: dict[str, Any]  # all else that is tensors and plain values
    env: bytes | None


class Saves:
    """Those of one rank, in `checkpoints/step-N/`, or for a further rank `checkpoints/rank-R/`."""

    def __init__(self, run_dir: Path, rank: int, trust: bool = False) -> None:
        self._folder = run_dir / "checkpoints" / (f"rank-{rank}" if rank else "")
        self._trust = trust

    @property
    def has_any(self) -> bool:
        return bool(self._timesteps())

    def write(
        self,
        timesteps: int,
        agents: Mapping[str, tuple[dict[str, Any], dict[str, Any]]],
        state: dict[str, Any],
        env: bytes | None,
    ) -> None:
        """`agents` has the description and the state of each."""
        folder, scratch = self._path(timesteps), self._folder / ".writing.partial"
        try:
            for name, checkpoint in agents.items():
                write_checkpoint(scratch / f"agent-{name}.safetensors", *checkpoint)
            seal = None
            if env is not None:
                with write_atomically(scratch / _ENV) as file:
                    file.write_bytes(env)
                digest = _digest(env)
                seal = {"digest": digest, "signature": sign(digest)}
            contents = {"agents": list(agents), "env": seal, "state": state}
            write_archive(scratch / _STATE, "state", contents)
            with failures_explained(folder):
                self._remove(timesteps)
                move(scratch, folder)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def newest(self, up_to: float, with_env: bool = True) -> Save | None:
        """Passes over those that are damaged, and says so. None if there never was one."""
        candidates = [each for each in self._timesteps() if each <= up_to]
        while candidates:
            try:
                return self._read(candidates.pop(), with_env)
            except Damaged as error:
                if not candidates:
                    raise UsageError(
                        f"{error}\nThere is no checkpoint before it. init_from= can start a new "
                        "run from the weights in last.safetensors or best.safetensors."
                    ) from None
                logging.getLogger("rltool").warning(
                    "%s Falling back to the checkpoint before it.", error
                )
        return None

    def prune(self, keep: int) -> None:
        with failures_explained(self._folder):
            for timesteps in self._timesteps()[:-keep]:
                try:
                    self._remove(timesteps)
                except PermissionError as error:
                    if not is_in_use(error):  # else it goes after a later save
                        raise

    def drop_after(self, timesteps: int) -> None:
        """Also clears away what a killed process left half written."""
        with failures_explained(self._folder):
            for leftover in self._folder.glob(".*.partial"):
                _delete(leftover)
            for later in (each for each in self._timesteps() if each > timesteps):
                self._remove(later)

    def _read(self, timesteps: int, with_env: bool) -> Save:
        folder = self._path(timesteps)
        # It holds the memories, which are judged by what the machine can hold as they are loaded.
        contents = read_archive(folder / _STATE, "state", max_bytes=None)
        files = {name: folder / f"agent-{name}.safetensors" for name in contents["agents"]}
        agents = {name: Checkpoint.read(file).state for name, file in files.items()}
        seal = contents["env"]
        env = self._read_env(folder / _ENV, **seal) if seal and with_env else None
        return Save(folder, timesteps, agents, contents["state"], env)

    def _read_env(self, file: Path, digest: dict[str, str], signature: str | None) -> bytes:
        if not file.is_file() or _digest(data := file.read_bytes()) != digest:
            raise Damaged(f"{file} is missing, or does not match its checksum.")
        if not (self._trust or is_signed_by_this_user(digest, signature)):
            raise UsageError(
                f"{file} was not made by you on this machine, and opening a pickle can run any "
                "code.\nIf you trust the run, add trust=true (in Python, trust=True)."
            )
        return data

    def _path(self, timesteps: int) -> Path:
        return self._folder / step_name(timesteps)

    def _timesteps(self) -> list[int]:
        names = (each.name for each in self._folder.glob("step-*"))
        return sorted(int(name[5:]) for name in names if re.fullmatch(r"step-\d{10,}", name))

    def _remove(self, timesteps: int) -> None:
        """Out of sight first, so that a kill leaves no half of it."""
        if (folder := self._path(timesteps)).exists():
            _delete(move(folder, self._folder / ".removing.partial"))


def _digest(env: bytes) -> dict[str, str]:
    return {"env_sha256": hashlib.sha256(env).hexdigest()}


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
