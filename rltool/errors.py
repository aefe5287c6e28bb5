"""The errors for a user's mistakes, and the hint that points to the way out."""

from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(ValueError):
    """A mistake that the user can mend. The message names the cause and the way out.

    The command line prints it without a traceback and exits with status 2. Where code must tell
    one mistake from another, a subclass has the facts as fields. It passes them all to this
    constructor, from which pickle rebuilds the error in another process.
    """

    @property
    def problem(self) -> str:
        """The first line, for tables and reports."""
        return str(self).partition("\n")[0]

    @property
    def remedy(self) -> str:
        """The lines after it."""
        return str(self).partition("\n")[2]

    def _render_traceback_(self) -> list[str]:
        """IPython and Jupyter show this in place of the frames, which are rltool's own."""
        return [f"UsageError: {self}"]


class Diverged(UsageError):
    """Training reached numbers that are not finite. A search learns to avoid such settings."""


class RefusedEnvValue(UsageError):
    """An env gave NaN, or a value outside its space. The message adds that no harm is done."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(problem, remedy)

    @property
    def problem(self) -> str:
        return str(self.args[0])

    def __str__(self) -> str:
        return f"{self.problem} Nothing has been learned from it.\n{self.args[1]}"


class UnknownSetting(UsageError):
    """`key` is the setting's dotted name, and `known` has the names that its section does take."""

    def __init__(self, key: str, known: Iterable[str]) -> None:
        self.key, self.known = key, list(known)
        super().__init__(key, self.known)

    @property
    def name(self) -> str:
        return self.key.rpartition(".")[2]

    def __str__(self) -> str:
        advice = suggest(self.name, self.known) if self.known else "It takes no settings."
        return f"There is no setting {self.key}. {advice}".strip()


class MissingSetting(UsageError):
    """A setting without a default was not given."""

    def __init__(self, section: str, name: str) -> None:
        super().__init__(section, name)
        self.section, self.name = section, name

    def __str__(self) -> str:
        key = f"{self.section}.{self.name}" if self.section else self.name
        return f"{key} has no default. Set it with {key}=..."


def nearest_names(name: str, known: Iterable[str]) -> list[str]:
    """Up to three of the known names that `name` may be a misspelling of."""
    by_lower_case = {option.lower(): option for option in known}
    return [by_lower_case[match] for match in get_close_matches(name.lower(), by_lower_case, n=3)]


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names nearest to `name`, or all of them if they are few."""
    options = {option.lower(): option for option in known}.values()
    if nearest := nearest_names(name, options):
        return f"Did you mean {' or '.join(nearest)}?"
    if 0 < len(options) <= 25:
        return f"Choose from: {', '.join(sorted(options))}."
    return ""
