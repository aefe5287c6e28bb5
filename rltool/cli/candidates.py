"""The ways to finish a word of a command line. It runs at each Tab, and none of the user's code."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from rltool.cli.commands import COMMANDS, CONFIG_DIR, Command, Values
from rltool.config.catalog import (
    FOLDERS,
    GROUPS,
    SECTIONS,
    SUFFIXES,
    WHOLE_RUN_GROUPS,
    Catalog,
    glance_at,
)
from rltool.config.vocabulary import Vocabulary
from rltool.config.vocabulary_cache import load_vocabulary
from rltool.errors import UsageError


def candidates(earlier: Sequence[str], word: str, later: Sequence[str] = ()) -> list[str]:
    """Whole words that start with `word`. One that ends in any of `=./:` is to be continued."""
    name = next((each for each in earlier if each in COMMANDS), None)
    found: Iterable[str]
    if name is None:
        found = ["--help", "--version"] if word.startswith("-") else COMMANDS
    else:
        found = _Line(COMMANDS[name], [*earlier, *later]).finish(word, previous=earlier[-1])
    return sorted({each for each in found if each.startswith(word)})


class _Line:
    def __init__(self, command: Command, words: list[str]) -> None:
        self._command, self._words = command, words
        settings = (word.lstrip("+").partition("=") for word in words)
        self._typed = {key: value for key, _, value in settings if value}

    def finish(self, word: str, previous: str) -> Iterable[str]:
        flags = {name: flag.takes for flag in self._command.flags for name in flag.names}
        if takes := flags.get(previous):
            return _spelt_out(takes, word)
        if self._command.takes_eval_env and word.startswith(("eval_env.", "eval_env=")):
            return (f"eval_{each}" for each in self.finish(word.removeprefix("eval_"), previous))
        if "=" in word:
            key, _, value = word.partition("=")
            *chosen, last = value.split(",")  # a sweep lists several
            head = f"{key}=" + "".join(f"{each}," for each in chosen)
            values = flags.get(key) or self._values(key.lstrip("+"), last)
            return (head + each for each in _spelt_out(values, last))
        if word.startswith("-"):
            return [*flags, "--help"]
        key = word.lstrip("+")
        keys = (word.removesuffix(key) + _next_part(each, key) for each in self._keys(key))
        return [*keys, *_spelt_out(self._command.operands, word)]

    def _keys(self, start: str) -> Iterator[str]:
        """Each with the `=` or the dot that follows it."""
        command = self._command
        yield from (f"{key}=" for key in command.keys)
        if command.takes_eval_env:
            yield from ("eval_env=", "eval_env.")
        if command.borrows == "env":
            yield "env="
            if start.startswith("env."):
                yield from map(_opened, self._settings("env."))
            else:
                yield "env."
        elif command.borrows:
            yield from (f"{group}=" for group in (GROUPS if command.borrows == "run" else SECTIONS))
            prefixes = ["", "search."] if "search" in command.keys else [""]
            for prefix in prefixes:
                yield from (f"{prefix}{section}." for section in SECTIONS)
                if start.startswith(prefix):
                    settings = self._settings(start.removeprefix(prefix))
                    yield from (prefix + _opened(key) for key in settings)

    def _values(self, key: str, start: str) -> Values:
        command = self._command
        if key == "search" and key in command.keys:
            return (*self._catalog.options(key), "none", *_paths(start, SUFFIXES))
        if key == "resume" and key in command.keys:
            return ("auto", *_spelt_out(command.keys[key], start))
        if key == "policy" and key in command.keys:
            return ("random", *_own_code(start))
        if key in command.keys:
            return command.keys[key]
        if command.borrows is None or (command.borrows == "env" and not key.startswith("env")):
            return ()
        if key in ("env", "env.id"):
            return (*self._envs(start), *_own_code(start))
        if key in FOLDERS:
            may_be_none = key in (*WHOLE_RUN_GROUPS, "critic_model")
            return (*self._catalog.options(key), *(["none"] if may_be_none else []))
        if key.endswith("._target_"):
            return tuple(_own_code(start))
        return tuple(self._settings(key).get(key, ()))

    def _envs(self, start: str) -> Iterator[str]:
        """A namespace such as ALE/ stands for its envs, until it has been typed."""
        files = self._catalog.options("env") if CONFIG_DIR in self._command.flags else {}
        for name in (*files, *self._vocabulary.envs):
            namespace, slash, _ = name.partition("/")
            yield name if "/" in start else namespace + slash

    def _settings(self, start: str) -> dict[str, list[str]]:
        """Those of the section in which a key begins, with the values that each may have."""
        section, dot, _ = start.partition(".")
        if not dot:
            return self._vocabulary.top_level
        if section not in SECTIONS:
            return {}
        chosen = self._class_of(section)
        if section == "critic_model":
            chosen = chosen or self._class_of("model")
        return self._vocabulary.settings(section, chosen, self._class_of("agent"))

    def _class_of(self, section: str) -> str | None:
        """As typed, or as the experiment chooses. Composing would be exact, but far too slow."""
        if target := self._typed.get(f"{section}._target_"):
            return target
        experiment = f"experiment/{self._typed.get('experiment')}"
        option = (
            self._typed.get(section, "").partition(",")[0]
            or self._read(experiment, rf"(?:\s*- (?:override )?/?)?{section}")
            or self._read("config", rf"\s*- {section}")
        )
        return self._read(f"{section}/{option}", "_target_")

    def _read(self, name: str, key: str) -> str | None:
        """The value in the first `key: value` line of a YAML file."""
        file = self._catalog.find(name)
        match = re.search(rf"^{key}: +([^\s#]+)", glance_at(file) if file else "", re.MULTILINE)
        return match[1] if match else None

    @cached_property
    def _catalog(self) -> Catalog:
        folders = [word for flag, word in pairwise(self._words) if flag in CONFIG_DIR.names]
        folders += [self._typed[flag] for flag in CONFIG_DIR.names if flag in self._typed]
        try:
            return Catalog(folders)
        except UsageError:  # the command will say so
            return Catalog()

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return load_vocabulary()


def _opened(key: str) -> str:
    return key if key.endswith(".") else f"{key}="


def _next_part(key: str, start: str) -> str:
    """`key` up to the first dot after `start`, so that a list shows one level at a time."""
    dot = key.find(".", len(start))
    return key if dot < 0 else key[: dot + 1]


def _spelt_out(values: Values, start: str) -> Iterable[str]:
    if values == "path":
        return _paths(start, ("",))
    if values == "folder":
        return _paths(start, ())
    return values


def _paths(start: str, suffixes: tuple[str, ...]) -> list[str]:
    """The folders, and the files with those suffixes, in the folder that `start` has reached."""
    folder, slash, name = start.rpartition("/")
    head = folder + slash
    try:
        with os.scandir(os.path.expanduser(head or ".")) as entries:  # noqa: PTH111
            names = [entry.name + "/" if entry.is_dir() else entry.name for entry in entries]
    except OSError:
        return []
    hidden = () if name.startswith((".", "_")) else (".", "__pycache__")
    wanted = (each for each in names if each.endswith(("/", *suffixes)))
    return [head + each for each in wanted if not each.startswith(hidden)]


def _own_code(start: str) -> list[str]:
    """Python files, and after `file.py:` the classes and functions that its text defines."""
    file, colon, _ = start.rpartition(":")
    if not colon:
        return [each if each.endswith("/") else f"{each}:" for each in _paths(start, (".py",))]
    path = Path(os.path.expanduser(file))  # noqa: PTH111
    text = glance_at(path) if path.suffix == ".py" and path.is_file() else ""
    names = re.findall(r"^(?:class|def) ([^\W_]\w*)", text, re.MULTILINE)
    return [f"{file}:{name}" for name in names]
