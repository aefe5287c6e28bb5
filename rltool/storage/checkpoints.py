"""Finding, writing and opening checkpoints."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rltool.errors import UsageError
from rltool.storage import exact_json
from rltool.storage.archives import Damaged, read_archive, write_archive
from rltool.storage.documents import read_yaml
from rltool.storage.objects import look_in
from rltool.storage.origins import Origin, without_paths
from rltool.storage.search_path import folders_closed, open_folders
from rltool.storage.signed_config import SignedConfig, config_beside
from rltool.storage.trust import is_signed_by_this_user, only_well_known_code, sign

_MOST_LISTED = 8


def step_name(timesteps: int) -> str:
    return f"step-{timesteps:010}"


def checkpoint_path(run_dir: Path, name: str) -> Path:
    return run_dir / "checkpoints" / f"{name}.safetensors"


def find_checkpoint(location: str | Path) -> Path:
    """A file is itself, a run directory its last checkpoint, and RUN_DIR/best its best one."""
    path = Path(location).expanduser()
    if not path.exists() and (step := re.fullmatch(r"step-([0-9]+)", path.name)):
        path = path.with_name(step_name(int(step[1])))
    candidates = [
        path,
        checkpoint_path(path, "last"),
        checkpoint_path(path.parent, path.name),
        checkpoint_path(path.parent, "last") if path.name == "checkpoints" else path,
    ]
    if len(agents := list(path.glob("agent-*.safetensors"))) == 1:  # a checkpoints/step-N
        candidates += agents
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    if inside := sorted(agents) or _runs_in(path):
        listed = ", ".join(map(str, inside[:_MOST_LISTED]))
        more = f", and {len(inside) - _MOST_LISTED} more" if len(inside) > _MOST_LISTED else ""
        raise UsageError(f"{path} holds no checkpoint of its own. Give one of: {listed}{more}")
    problem = "holds no checkpoint" if path.is_dir() else "does not exist"
    raise UsageError(f"{path} {problem}. Give a run directory, or a file from its checkpoints/.")


def _runs_in(folder: Path) -> list[Path]:
    """A run's agents, a sweep's jobs, or the agents of those."""
    patterns = (str(checkpoint_path(Path(depth), "last")) for depth in ("*", "*/*"))
    return sorted(file.parents[1] for pattern in patterns for file in folder.glob(pattern))


def _instead_of(damaged: Path) -> str:
    """Advice for a file that cannot be read, if there is any."""
    if damaged.suffix == ".zip":
        return (
            "init_from= and an agent's load do not take Stable-Baselines3 files. rltool eval and "
            "load_policy do."
        )
    if (folder := damaged.parent).name != "checkpoints":
        return ""
    best = checkpoint_path(folder.parent, "best")
    others = [folder.parent / "best"] if best != damaged and best.is_file() else []
    others += sorted(folder.glob("step-*"), reverse=True)[:_MOST_LISTED]
    return f"The run has other checkpoints: {', '.join(map(str, others))}" if others else ""


def write_checkpoint(path: Path, description: dict[str, Any], state: dict[str, Any]) -> None:
    """`description` says in plain data what to build, and `state` what to load into it."""
    origin = Origin.of(description, Path.cwd())
    stored = _as_stored(origin.shortened(description)) | {"origin": origin.note()}
    write_archive(
        path, "checkpoint", {"description": stored, "signature": sign(stored), "state": state}
    )


def _as_stored(description: dict[str, Any]) -> dict[str, Any]:
    forms: dict[str, Callable[[Any], Any]] = {
        "agent": without_paths,
        "env": exact_json.encode,
        "eval_env": exact_json.encode,
        "team": lambda parts: [_as_stored(part) for part in parts],
    }
    return {key: forms[key](part) if key in forms else part for key, part in description.items()}


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    description: dict[str, Any]
    state: dict[str, Any]
    trusted: bool
    working_directory: Path | None = None  # of the run, if it is trusted and that is known

    @classmethod
    def open(cls, location: str | Path, trust: bool = False) -> "Checkpoint":
        path = find_checkpoint(location)
        try:
            return cls.read(path, trust)
        except UsageError as error:
            if advice := _instead_of(path):
                raise type(error)(f"{error}\n{advice}") from None
            raise

    @classmethod
    def read(cls, path: Path, trust: bool = False) -> "Checkpoint":
        match read_archive(path, "checkpoint"):
            case {"description": dict(description), "state": dict(state), "signature": signature}:
                trusted = trust or is_signed_by_this_user(description, signature)
                if trusted and (config := config_beside(path)):
                    look_in(config.parent, trust)
                with suppress(TypeError, ValueError, RecursionError):
                    description, origin = _from_stored(description, path, trusted, trust)
                    return cls(path, description, state, trusted, origin)
        raise Damaged(f"{path} is damaged: parts of the checkpoint are missing.")

    def guarded(self) -> AbstractContextManager[None]:
        """The scope of all that is done with it, in which no file of a stranger's is imported."""
        return nullcontext() if self.trusted else folders_closed(self.path)

    @contextmanager
    def building(self) -> Iterator[None]:
        """The scope in which objects are built from the description, under the trust rule."""
        if self.trusted:
            if self.working_directory:  # the user's modules were importable from there
                open_folders(self.working_directory)
            yield
        else:
            with self.guarded(), only_well_known_code(self.path):
                yield


def _from_stored(
    description: dict[str, Any], path: Path, trusted: bool, trust: bool
) -> tuple[dict[str, Any], Path | None]:
    """The description as it was given, and the folder that the run started in."""
    is_format_1, env = "origin" not in description, description.get("env")
    if env:
        description["env"] = _with_lost_keys(env, path) if is_format_1 else exact_json.decode(env)
    if "eval_env" in description:
        description["eval_env"] = exact_json.decode(description["eval_env"])
    note, folder = description.pop("origin", None), description.pop("working_directory", None)
    if not trusted:
        return description, None
    if is_format_1:
        return description, folder and Path(folder)
    if origin := Origin.recall(note) or _origin_in_config(path, trust):
        return origin.restored(description), origin.working_directory
    return description, None


def _origin_in_config(checkpoint: Path, trust: bool) -> Origin | None:
    with suppress(UsageError):  # a checkpoint works without its config
        config = (file := config_beside(checkpoint)) and SignedConfig.open(file)
        if config and config.working_directory and (trust or config.is_own):
            return Origin.of(config.values, config.working_directory)
    return None


def _with_lost_keys(env: Any, checkpoint: Path) -> Any:
    """Format 1 made every key text. The config is believed where it differs in nothing else."""
    with suppress(UsageError, KeyError, TypeError):
        if file := config_beside(checkpoint):
            saved = read_yaml(file, bare_exponents=False)["env"]
            for key in ("kwargs", "wrappers"):
                if json.dumps(saved[key]) == json.dumps(env[key]):
                    env[key] = saved[key]
    return env
