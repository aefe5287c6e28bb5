"""What goes wrong once there are two copies of an env, and the setting that avoids it."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from rltool.envs import EnvSettings, make_env
from rltool.errors import UsageError
from rltool.seeding import derive_seed, global_streams_seeded
from rltool.trainers.checkup.findings import Finding
from rltool.trainers.checkup.twins import Mismatch, compare_copies

_ONE_COPY = "env.exclusive=true trains and evaluates on one copy."


class _CannotBeMade(Exception):
    """Its text is the env's own error."""


def second_copy_findings(settings: EnvSettings, seed: int, steps: int) -> Iterator[Finding]:
    """For an env of which one copy has played well, and is closed."""
    try:
        mismatch = _compare_fresh_copies(settings, seed, steps)
    except _CannotBeMade as error:
        problem = f"A second copy of the env cannot be made: {error}"
        yield Finding("warning", problem, _ONE_COPY, settings.changes_for_one_copy())
        return
    if mismatch is Mismatch.DISTURB:
        yield _disturbed(settings, seed, steps)
    elif mismatch is Mismatch.DIFFER:
        yield Finding(
            "warning",
            "Two copies differ though equally seeded, so training and evaluation would play "
            "different tasks.",
            "In __init__, draw from a generator with a fixed seed, such as "
            "np.random.default_rng(0). Draw what should vary in reset, from self.np_random. "
            f"Until then, {_ONE_COPY} A later rltool eval still makes another.",
            settings.changes_for_one_copy(),
        )


def _disturbed(settings: EnvSettings, seed: int, steps: int) -> Finding:
    problem = (
        "Two copies disturb each other: one plays differently while the other is stepped. They "
        "share something, such as a global variable, a simulator or a file."
    )
    apart: dict[str, Any] = {"vectorization": "async"} | (
        {"processes": None} if settings.processes else {}
    )
    with suppress(_CannotBeMade):  # as where the env is a vector or a team
        if _compare_fresh_copies(replace(settings, **apart), seed, steps) is None:
            remedy = (
                "With env.vectorization=async each has its own process, which keeps them apart."
            )
            return Finding("warning", problem, remedy, apart)
    remedy = f"Let each copy have its own. Until then, {_ONE_COPY}"
    return Finding("warning", problem, remedy, settings.changes_for_one_copy())


def _compare_fresh_copies(settings: EnvSettings, seed: int, steps: int) -> Mismatch | None:
    with ExitStack() as stack:
        copies = []
        for index in range(2):
            try:
                with global_streams_seeded(derive_seed(seed, "copy", index)):
                    copies.append(make_env(settings))
            except Exception as error:
                raise _CannotBeMade(_own_words(error)) from None
            stack.callback(_close, copies[-1])
        try:
            return compare_copies(copies[0], copies[1], seed, steps)
        except Exception:  # alone, it has played these very steps
            return Mismatch.DISTURB


def _own_words(error: Exception) -> str:
    """The env's own error, without the advice that rltool has put around it."""
    if isinstance(error, UsageError):
        if error.__cause__ is None:
            return error.problem
        return f"{type(error.__cause__).__name__}: {error.__cause__}"
    return f"{type(error).__name__}: {error}"


def _close(env: Any) -> None:
    with suppress(Exception):  # the other copy may have closed what they share
        env.close()
