"""Reads a command line. Imports next to nothing, so that help is instant."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import NoReturn

from rltool import __version__
from rltool.cli.commands import CFG, COMMANDS, CONFIG_DIR, MULTIRUN, help_text
from rltool.errors import UsageError, suggest

_OVERVIEW = """\
Reinforcement learning from the command line.

usage: rltool COMMAND [key=value ...]

commands:
{commands}

examples:
  rltool train agent=ppo env=CartPole-v1
  rltool eval checkpoint=RUN_DIR

`rltool COMMAND --help` says more, and `rltool --version` gives the version."""


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\n`{self.prog} --help` shows what it takes.")


def parse_command_line(argv: Sequence[str]) -> Namespace | str:
    """The command with its flags and other `words`, or else the text that was asked for."""
    words = list(argv)
    command = next((word for word in words if word in COMMANDS), None)
    if "--version" in words:
        return f"rltool {__version__}"
    if not words or words[0] == "help" or "-h" in words or "--help" in words:
        return help_text(command) if command else _overview()
    # A later word may only look like a command, as the folder does in `rltool compar train`.
    if words[0] != command and "=" not in words[0] and not words[0].startswith("-"):
        raise UsageError(f"There is no command {words[0]!r}. {suggest(words[0], COMMANDS)}")
    if command is None:
        raise UsageError(f"Name a command, as in: rltool train {' '.join(words)}")

    parser = _parser_for(command)
    words.remove(command)
    arguments, unknown = parser.parse_known_intermixed_args(words, Namespace(command=command))
    if unknown:
        parser.error(f"There is no flag {unknown[0]}. Settings are key=value, with no dashes.")
    return arguments


def _overview() -> str:
    lines = (f"  {name:12}{help_text(name).splitlines()[0]}" for name in COMMANDS)
    return _OVERVIEW.format(commands="\n".join(lines))


def _parser_for(command: str) -> ArgumentParser:
    parser = _Parser(prog=f"rltool {command}", add_help=False, allow_abbrev=False)
    parser.add_argument("words", nargs="*")
    flags = COMMANDS[command].flags
    if MULTIRUN in flags:
        parser.add_argument(*MULTIRUN.names, action="store_true")
    if CFG in flags:
        parser.add_argument(*CFG.names, choices=CFG.takes)
    if CONFIG_DIR in flags:
        parser.add_argument(*CONFIG_DIR.names, action="append", default=[], dest="config_dirs")
    return parser
