"""What each command takes, for the parser, the command itself and shell completion alike.

A command is an entry here, a module of this package with a `run`, and a text in `help/`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

from rltool.config.catalog import FOLDERS

# What may stand in a place: a path, or else any text, of which these words are worth offering.
Values: TypeAlias = Literal["path", "folder"] | tuple[str, ...]

_ANY: Values = ()
_BOOLEAN: Values = ("true", "false")
_ENDINGS = ("completed", "stopped", "interrupted", "failed")


@dataclass(frozen=True)
class Flag:
    names: tuple[str, ...]
    takes: Values | None = None  # None for a switch


MULTIRUN = Flag(("-m", "--multirun"))
CFG = Flag(("-c", "--cfg"), ("job",))
CONFIG_DIR = Flag(("-cd", "--config-dir"), "folder")


@dataclass(frozen=True)
class Command:
    keys: Mapping[str, Values] = field(default_factory=dict)  # its own `key=value` settings
    # The part of a run's config that it takes too. "saved" is what config.yaml holds: no groups.
    borrows: Literal["run", "env", "saved"] | None = None
    takes_eval_env: bool = False
    flags: tuple[Flag, ...] = ()
    operands: Values = _ANY  # words that are neither settings nor flags


SHELLS = ("bash", "zsh", "fish")
_OF_A_CHECKPOINT: dict[str, Values] = {
    "checkpoint": "path",
    "trust": _BOOLEAN,
    "vec_normalize": "path",
}

COMMANDS = {
    "train": Command(
        keys={
            "run_dir": "folder",
            "resume": "folder",
            "init_from": "path",
            "config": "path",
            "dataset": "path",
            "tags": _ANY,
            "note": _ANY,
            "hydra.sweep.dir": "folder",
            "hydra/launcher": ("joblib", "submitit_local", "submitit_slurm"),
            "hydra.launcher.n_jobs": _ANY,
        },
        borrows="run",
        takes_eval_env=True,
        flags=(MULTIRUN, CFG, CONFIG_DIR),
    ),
    "eval": Command(
        keys={
            **_OF_A_CHECKPOINT,
            "policy": ("random",),
            "episodes": _ANY,
            "seed": _ANY,
            "deterministic": _BOOLEAN,
            "max_episode_steps": _ANY,
            "output": "path",
            "trace": "path",
            "plot": "path",
            "show": _ANY,
            "run_dir": "folder",
            "tags": _ANY,
            "note": _ANY,
            "video": "path",
            "video_episodes": _ANY,
            "render": _BOOLEAN,
        },
        borrows="env",
        takes_eval_env=True,
    ),
    "record": Command(
        keys={
            **_OF_A_CHECKPOINT,
            "policy": ("random",),
            "replay": "folder",
            "output": "folder",
            **dict.fromkeys(["episodes", "seed", "noise", "max_episode_steps"], _ANY),
            "deterministic": _BOOLEAN,
        },
        borrows="env",
    ),
    "check": Command(keys={"steps": _ANY, "seed": _ANY}, borrows="env", flags=(CONFIG_DIR,)),
    "compare": Command(
        keys={
            "output": "folder",
            "metric": _ANY,
            "metric_goal": ("max", "min"),
            "show": _ANY,
            "threshold": _ANY,
            "pool": _ANY,
            "curve": ("evaluation", "training"),
        },
        operands="folder",
    ),
    "runs": Command(
        keys={
            **dict.fromkeys(["date", "metric", "tags", "note", "path", "show", "limit"], _ANY),
            "status": (*_ENDINGS, "running", "killed", "damaged"),
        },
        borrows="saved",
        operands="folder",
    ),
    "export": Command(
        keys={
            **_OF_A_CHECKPOINT,
            "output": "path",
            "agent": _ANY,
            "opset": _ANY,
            "inputs": ("float32", "space"),
        }
    ),
    "list": Command(flags=(CONFIG_DIR,), operands=FOLDERS),
    "tune": Command(
        keys={
            **dict.fromkeys(["trials", "seeds", "finalists", "final_seeds", "workers"], _ANY),
            "study": "folder",
            "search": _ANY,
            "pool": ("code",),
            "init_from": "path",
            "config": "path",
            "dataset": "path",
        },
        borrows="run",
        takes_eval_env=True,
        flags=(CONFIG_DIR,),
    ),
    "completion": Command(operands=SHELLS),
}


def help_text(command: str) -> str:
    """Its first line sums the command up."""
    return Path(__file__).with_name("help").joinpath(f"{command}.txt").read_text("utf-8").rstrip()


def config_dir_flags(folders: Iterable[str]) -> list[str]:
    """The words that pass the user's folders on to a suggested command."""
    return [word for folder in folders for word in ("--config-dir", folder)]
