"""One run's folder: its config, curves, checkpoints and summary."""

import itertools
import json
import logging
import math
import os
import re
import shlex
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from rltool.errors import UsageError
from rltool.runs import code, saved_config
from rltool.runs.events import EventFile
from rltool.runs.labels import with_earlier_labels
from rltool.runs.provenance import provenance
from rltool.runs.used_code import modules_of, used_sources
from rltool.storage import write_atomically, write_json
from rltool.storage.checkpoints import checkpoint_path, write_checkpoint
from rltool.storage.documents import read_json
from rltool.storage.files import failures_explained, to_json
from rltool.storage.flat import LABELS
from rltool.storage.objects import save_objects
from rltool.storage.signed_config import signed
from rltool.storage.summaries import FINISHED, is_whole

_METRICS, _SUMMARY, _PROVENANCE = "metrics.jsonl", "summary.json", "provenance.json"
_CONTENTS = (saved_config.NAME, _METRICS, _SUMMARY, "checkpoints")
_IN_TIMESTEPS = ("timesteps", "log_interval", "eval_interval", "checkpoint_interval")
_SECONDS_FOR_THE_LOCK = 0.2  # `rltool runs` takes it for a moment, to see whether a run is alive
_FINAL = ("mean_return", "best_return", "timesteps", "train_s")


class RunDirectory:
    """Claims `path` for a new run, or a fresh folder under `outputs/` that is named for `label`.

    With `resume`, a run that is in `path` already is opened, for a trainer to go on with. `trust`
    lets that unpickle an env's state that someone else saved.

    Users open it in a `with` block, hand it to a trainer and read `path`. The rest is internal.
    """

    def __init__(
        self,
        path: str | Path | None,
        config: dict[str, Any] | None = None,
        label: str = "run",
        *,
        resume: bool = False,
        trust: bool = False,
    ) -> None:
        self._config, self.trust = config or {}, trust
        self.is_resumed = resume and path is not None and self.holds_run(path)
        self._of_agents: dict[str, RunDirectory] = {}
        self.env_facts: dict[str, Any] = {}  # what only the env itself shows, once it is made
        self._modules: set[str] = set()  # of the run's objects that its config does not name
        self._started_at: int | None = None
        self._is_of_an_agent = False
        with ExitStack() as self._stack:
            try:
                self._claim(path, label)
            except OSError as error:
                advice = "Resume a copy of it" if self.is_resumed else "Choose another run_dir"
                raise UsageError(
                    f"Cannot write to {path or 'outputs'}: {error.strerror}. {advice}."
                ) from None
            if not self.is_resumed:
                self._start(provenance(), None)
            self._stack = self._stack.pop_all()  # nothing failed, so the lock is kept

    def _claim(self, path: str | Path | None, label: str) -> None:
        if path is None:
            self.path = _fresh_folder(label)
        else:
            self.path = Path(path).expanduser() if self.is_resumed else self.check_free(path)
        self.path.mkdir(parents=True, exist_ok=True)
        try:  # the system lets go of it when the process dies
            lock = FileLock(self.path / ".lock", _SECONDS_FOR_THE_LOCK, thread_local=False)
            self._stack.enter_context(lock)
        except Timeout:
            raise UsageError(
                f"{self.path} is in use: it holds another run, which is still training. Wait for "
                "that process, or stop it."
            ) from None
        if not self.is_resumed:
            self.check_free(self.path)  # another run may have come and gone

    def _start(self, record: dict[str, Any], resumed_at: int | None) -> None:
        text = self._write_config()
        write_json(self.path / _PROVENANCE, record)
        self._started_at = resumed_at or 0
        self._record_code()
        with failures_explained(self.path):
            self._events = EventFile(self.path, purge_from=resumed_at)
            self._stack.callback(self._close_events)
            self._events.add_text("config", text)

    def _write_config(self) -> str:
        text = saved_config.as_text(self._config)
        envs = self._config.get("env"), self._config.get("eval_env")
        with write_atomically(self.path / saved_config.NAME) as scratch:
            scratch.write_text(signed(text, *envs), encoding="utf-8")
        save_objects(self._config, self.path)
        return text

    @property
    def has_config(self) -> bool:
        return any(key not in LABELS for key in self._config)

    def describe(self, config: dict[str, Any]) -> None:
        """Takes a trainer's account of a run that has no config."""
        self._config = config | self._config
        if self.is_resumed:  # Its config.yaml is written when it is rewound.
            save_objects(self._config, self.path)
        else:
            self._write_config()
            self._record_code()

    def remember_code_of(self, *things: Any) -> None:
        """Adds the files of classes, functions and objects that the config does not name."""
        self._modules.update(module for thing in things for module in modules_of(thing))
        for folder in (self, *self._of_agents.values()):
            folder._record_code()

    def _record_code(self) -> None:
        """Called again at each save, for the files that were imported meanwhile."""
        if self._started_at is not None:
            sources = used_sources(self._config, self._modules)
            code.record_code(self.path, sources, self._started_at)

    def _close_events(self) -> None:
        with suppress(OSError):  # a full disk, which the write before has reported
            self._events.close()

    def rewind(self, timesteps: int) -> None:
        """Forgets what a resumed run logged after `timesteps`, and records this start."""
        if not self.is_resumed:
            return
        if not self._is_of_an_agent:
            code.warn_of_changed_code(self.path)
        if (summary := self.path / _SUMMARY).exists() and not self.read_summary(self.path):
            logging.getLogger("rltool").warning("%s is damaged, and is written anew.", summary)
        with failures_explained(self.path):
            summary.unlink(missing_ok=True)
        if (metrics := self.path / _METRICS).is_file():
            with write_atomically(metrics) as scratch, scratch.open("wb") as kept:
                lines = metrics.read_bytes().splitlines(keepends=True)
                kept.writelines(line for line in lines if _is_logged_by(timesteps, line))
        record = provenance()
        with suppress(UsageError):  # the first start was killed before it wrote one
            first = read_json(self.path / _PROVENANCE)
            resumes = [*first.get("resumes", []), {"timesteps": timesteps, **record}]
            record = first | {"resumes": resumes}
        with suppress(UsageError):
            stored = saved_config.SavedConfig.open(self.path).values
            self._config = with_earlier_labels(self._config, stored)
        self._start(record, timesteps)

    @staticmethod
    def holds_run(location: str | Path) -> bool:
        return (Path(location).expanduser() / saved_config.NAME).is_file()

    @staticmethod
    def read_summary(path: Path) -> dict[str, Any]:
        """Empty for a run that is under way or was killed, and where the file is damaged.

        Resuming such a run writes the summary again, from its checkpoint.
        """
        try:
            summary = read_json(path / _SUMMARY)
        except UsageError:
            return {}
        return summary if is_whole(summary) else {}

    @property
    def has_checkpoint(self) -> bool:
        return checkpoint_path(self.path, "last").exists()

    @staticmethod
    def check_free(location: str | Path) -> Path:
        path = Path(location).expanduser()
        if path.is_file():
            raise UsageError(f"run_dir must be a folder, and {path} is a file.")
        if taken := [name for name in _CONTENTS if os.path.lexists(path / name)]:
            raise UsageError(
                f"{path} holds another run, or files that this one would overwrite "
                f"({', '.join(taken)}).\nChoose another run_dir, or leave it out.{_way_on(path)}"
            )
        return path

    @staticmethod
    def check_agent_name(name: object) -> None:
        is_word = isinstance(name, str) and re.fullmatch(r"\w[\w-]*", name)
        if not is_word or name in _CONTENTS:
            raise UsageError(
                f"An agent's name is that of its folder, which {name!r} cannot be. Choose another "
                "of letters, digits, _ and -."
            )

    def for_agent(self, name: str) -> "RunDirectory":
        """The folder of one among several agents, which is like that of a run of its own."""
        self.check_agent_name(name)
        if name not in self._of_agents:
            config = _config_of_agent(self._config, name)
            folder = RunDirectory(self.path / name, config, resume=self.is_resumed)
            folder.env_facts, folder._modules = self.env_facts, self._modules
            folder._is_of_an_agent = True
            self._of_agents[name] = self._stack.enter_context(folder)
        return self._of_agents[name]

    def log(self, timesteps: int, metrics: Mapping[str, float]) -> None:
        with failures_explained(self.path):
            with (self.path / _METRICS).open("a", encoding="utf-8") as file:
                file.write(to_json({"timesteps": timesteps, **metrics}) + "\n")
            self._events.add_scalars(timesteps, metrics)

    def log_gif(self, timesteps: int, tag: str, gif: bytes, width: int, height: int) -> None:
        with failures_explained(self.path):
            self._events.add_gif(timesteps, tag, gif, width, height)

    def described(self, description: dict[str, Any]) -> dict[str, Any]:
        """An agent's description, with the env that it is trained on."""
        envs = {"env": self._config.get("env")}
        if self._config.get("eval_env"):
            envs["eval_env"] = self._config["eval_env"]
        return description | envs | self.env_facts

    def save_checkpoint(
        self, name: str, description: dict[str, Any], state: dict[str, Any]
    ) -> None:
        write_checkpoint(checkpoint_path(self.path, name), description, state)
        self._record_code()

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        """That of a finished run also puts the run into TensorBoard's HParams view."""
        if summary["status"] in FINISHED:
            scores = {name: summary.get(name) for name in _FINAL}
            with failures_explained(self.path):
                self._events.add_hparams(saved_config.as_saved(self._config), scores)
        self._record_code()
        write_json(self.path / _SUMMARY, summary)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()


def _way_on(path: Path) -> str:
    """How to use what a taken folder holds, if it can be used."""
    # A project's own config.yaml has no provenance beside it.
    if RunDirectory.holds_run(path) and (path / _PROVENANCE).is_file():
        if "baseline" in RunDirectory.read_summary(path):
            return ""
        return f" To go on with that run: rltool train {shlex.quote(f'resume={path}')}"
    if (weights := checkpoint_path(path, "last")).is_file():
        return f" To start the new run from its weights, add {shlex.quote(f'init_from={weights}')}"
    return ""


def _config_of_agent(whole: dict[str, Any], name: str) -> dict[str, Any]:
    """That of a run in which this agent would train alone, on its own rows."""
    config = dict(whole)
    config |= config.pop("agents", {}).get(name, {})
    if "scope" in config:
        scope, num_envs = config.pop("scope"), config["env"].get("num_envs")
        config["env"] = config["env"] | {"num_envs": scope}
        if scope and num_envs and "trainer" in config:
            config["trainer"] = _share_of(config["trainer"], scope, num_envs)
    return config


def _share_of(trainer: dict[str, Any], scope: int, num_envs: int) -> dict[str, Any]:
    """The trainer counts the timesteps of all agents together, and an agent's folder its own."""
    counts = (key for key in _IN_TIMESTEPS if trainer.get(key))
    return trainer | {key: math.ceil(trainer[key] * scope / num_envs) for key in counts}


def _is_logged_by(timesteps: int, line: bytes) -> bool:
    try:
        return line.endswith(b"\n") and json.loads(line)["timesteps"] <= timesteps
    except (ValueError, KeyError, TypeError):  # a crash can leave half a line, or zeros
        return False


def _fresh_folder(label: str) -> Path:
    name = time.strftime("%Y-%m-%d_%H-%M-%S_") + re.sub(r"[^A-Za-z0-9_.-]+", "-", label)[:80]
    Path("outputs").mkdir(exist_ok=True)
    candidates = (Path("outputs", name if n == 1 else f"{name}_{n}") for n in itertools.count(1))
    return next(filter(_created, candidates))


def _created(path: Path) -> bool:
    try:
        path.mkdir()
    except FileExistsError:
        return False
    return True
