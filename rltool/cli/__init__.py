"""The `rltool` command. One module a command, imported only when that command runs."""

import sys
from collections.abc import Sequence
from importlib import import_module

from rltool.cli.parser import parse_command_line
from rltool.cli.process import tune_process
from rltool.cli.status import FAILED, INTERRUPTED, MISUSED
from rltool.cli.strangers import strangers_files_kept_out
from rltool.errors import UsageError
from rltool.stdio import outlast_lost_output

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command line and returns its exit status."""
    status = _run(argv)
    # If it is not imported, no simulator runs, and help is not to wait for it.
    if argv is None and (app := sys.modules.get("rltool.envs.adapters.isaac_app")):
        app.keep_status(status)
    return status


def _run(argv: Sequence[str] | None) -> int:
    words = sys.argv[1:] if argv is None else argv
    outlast_lost_output()
    try:
        if words and words[0] == "__complete":  # a shell, at a Tab: too often to wait for rich
            from rltool.cli.completion import answer

            return answer(*words[1:])
        arguments = parse_command_line(words)
        if isinstance(arguments, str):
            print(arguments)
            return 0
        if argv is None:  # the process is rltool's own
            tune_process()
            # A user's text may have letters that the terminal's encoding lacks.
            sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        from rltool.cli.output import notices_shown

        with strangers_files_kept_out(words), notices_shown():
            return int(import_module(f"rltool.cli.{arguments.command}").run(arguments))
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED
    except Exception as error:
        from rltool.cli.output import print_error

        print_error(error)
        return MISUSED if isinstance(error, UsageError) else FAILED
