"""The error for a user's mistake, and the hint that points to the way out."""

from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(ValueError):
    """A mistake that the user can mend. The message names the cause and the way out.

    The command line prints it without a traceback and exits with status 2.
    """


class Diverged(UsageError):
    """Training reached numbers that are not finite. A search learns to avoid such settings."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names nearest to `name`, or all of them if they are few."""
    by_lower_case = {option.lower(): option for option in known}
    if nearest := get_close_matches(name.lower(), by_lower_case, n=3):
        return f"Did you mean {' or '.join(by_lower_case[match] for match in nearest)}?"
    if 0 < len(by_lower_case) <= 25:
        return f"Choose from: {', '.join(sorted(by_lower_case.values()))}."
    return ""
