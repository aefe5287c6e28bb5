"""How a run looks in a notebook: one bar that is updated in place, with no widgets needed."""

import sys
from html import escape
from typing import Any

from rltool.cli.displays import Display
from rltool.cli.output import stdout
from rltool.trainers import Progress


def is_in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


class NotebookDisplay(Display):
    def started(self, parts: dict[str, str], timesteps: int) -> None:
        from IPython.display import display

        with stdout:  # This makes one output of all the lines.
            super().started(parts, timesteps)
        self._bar = display(self._drawn(Progress(0, 0.0, None, None)), raw=True, display_id=True)

    def progressed(self, progress: Progress) -> None:
        self._bar.update(self._drawn(progress), raw=True)

    def _drawn(self, progress: Progress) -> dict[str, Any]:
        lines = [", ".join(self.pace(progress) + self.returns(progress)), *self.metrics(progress)]
        bar = f'<progress value="{progress.timesteps}" max="{self.budget}"></progress>'
        return {
            "text/plain": "\n".join(lines),
            "text/html": f"{bar} {'<br>'.join(map(escape, lines))}",
        }
