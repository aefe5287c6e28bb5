"""`rltool completion`, and the shell's side of each Tab: its quoting and its idea of a word."""

import re
import shlex
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from rltool.cli.candidates import candidates
from rltool.cli.commands import SHELLS
from rltool.errors import UsageError

_CURSOR = "\0"  # which no command line can hold


def run(arguments: Namespace) -> int:
    if len(arguments.words) != 1 or arguments.words[0] not in SHELLS:
        raise UsageError(f"Name your shell: rltool completion {'|'.join(SHELLS)}")
    script = Path(__file__).with_name("shells") / f"rltool.{arguments.words[0]}"
    print(script.read_text(encoding="utf-8"), end="")
    return 0


def answer(shell: str, before: str, replaced: str, after: str) -> int:
    """Prints what may take the place of `replaced`, given the line before and after the cursor.

    That can be less than the whole word: bash starts anew at each `=` and `:`.
    """
    (_, *earlier, word), open_quote = _split(before)
    # What clings to the cursor is the rest of this word.
    _, *later = _split(_CURSOR + after)[0]
    kept = len(_split(before.removesuffix(replaced))[0][-1])
    for candidate in candidates(earlier, word, later):
        text = candidate[kept:]
        if not text.isprintable():  # a file's name could otherwise rewrite the terminal
            continue
        if shell == "fish":  # it quotes by itself
            print(text)
        elif not open_quote:
            print(re.sub(r"[^\w@%+=:,./~-]", r"\\\g<0>", text))
        elif not re.search(r"""['"$`\\!]""", text):  # these would end the quote, or act inside it
            print(text)
    return 0


def _split(line: str) -> tuple[list[str], str]:
    """The unquoted words, of which the last may be empty, and any quote that is still open."""
    for open_quote in ("", "'", '"'):
        with suppress(ValueError):
            *words, last = shlex.split(line + _CURSOR + open_quote)
            return [*words, last.removesuffix(_CURSOR)], open_quote
    raise AssertionError("One of these closes any line.")
