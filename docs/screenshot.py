"""Trains the README's first command, and draws what the terminal then shows as docs/train.svg."""

import io
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

COMMAND = "rltool train agent=ppo env=CartPole-v1"
COLUMNS = 96
_ERASE_LINE, _CURSOR_UP = "\x1b[2K", "\x1b[1A"


def terminal_output():
    # With its own folder on the PATH, rltool prints its commands without that folder.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    terminal = {"FORCE_COLOR": "1", "TERM": "xterm-256color", "COLUMNS": str(COLUMNS), "PATH": path}
    with tempfile.TemporaryDirectory() as folder:
        env = {key: value for key, value in os.environ.items() if key != "NO_COLOR"} | terminal
        return subprocess.check_output(COMMAND.split(), cwd=folder, env=env).decode()


def last_screen(output):
    """What is left once the live bar has drawn over itself."""
    lines = [""]
    for piece in re.split(r"(\n|\x1b\[2K|\x1b\[1A)", re.sub(r"\r|\x1b\[\?25[hl]", "", output)):
        if piece == "\n":
            lines.append("")
        elif piece == _CURSOR_UP:
            lines.pop()
        else:
            lines[-1] = "" if piece == _ERASE_LINE else lines[-1] + piece
    return "\n".join(lines).rstrip()


def picture(screen):
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    console.print(Text.assemble("$ ", (COMMAND, "bold"), "\n", Text.from_ansi(screen)))
    svg = console.export_svg(title="", theme=MONOKAI, unique_id="run")
    svg = re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.DOTALL)  # which the viewer would fetch
    svg = svg.replace("Fira Code,", "Menlo, Consolas, DejaVu Sans Mono,")
    return "".join(f"{line.strip()}\n" for line in svg.splitlines() if line.strip())


if __name__ == "__main__":
    Path(__file__).with_name("train.svg").write_text(picture(last_screen(terminal_output())))
