"""Tries exact resume as it happens: one process saves the env and ends, and another restores it.

Those processes run this module, which is why it stays clear of torch and its slow import.
"""

import logging
import os
import pickle
import subprocess
import sys
import tempfile
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from rltool.envs.factory.making import make_env
from rltool.envs.factory.settings import EnvSettings
from rltool.envs.trials.random_play import RandomPlayer
from rltool.errors import UsageError
from rltool.seeding import seed_global_streams

_STEPS_AFTER_RESET = 5
_DO_WITHOUT = "With env.snapshots=false, a resumed run starts new episodes."


class _NotExact(Exception):
    """Its text says why."""


def why_no_exact_resume(settings: EnvSettings, seed: int, steps: int, seconds: float) -> str | None:
    """The end of a sentence, or None where it works. Each process gets that many `seconds`."""
    try:
        *saved, expected = _in_fresh_process(seconds, "saving", settings, seed, steps)
        found = _in_fresh_process(seconds, "restoring", settings, seed, steps, *saved)
    except _NotExact as reason:
        return str(reason)
    if found == expected:
        return None
    return (
        "a restored copy plays on differently, so some state lies outside the env's attributes. "
        + _DO_WITHOUT
    )


def _in_fresh_process(seconds: float, task: str, *arguments: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        question, answer = Path(folder, "question"), Path(folder, "answer")
        question.write_bytes(pickle.dumps((task, arguments)))
        try:
            status = subprocess.run(
                [sys.executable, "-P", "-m", __name__, question, answer],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=seconds,
            ).returncode
        except subprocess.TimeoutExpired:
            raise _NotExact(f"{task} it in a fresh process took over {seconds:.0f} s") from None
        if not answer.exists():
            raise _NotExact(f"the process that was {task} it ended with status {status}")
        result, reason = pickle.loads(answer.read_bytes())
    if reason:
        raise _NotExact(reason)
    return result


def _answer(question: Path, answer: Path) -> None:
    task, arguments = pickle.loads(question.read_bytes())
    result: Any = None
    reason = None
    try:
        result = _save(*arguments) if task == "saving" else _restore(*arguments)
    except _NotExact as error:
        reason = str(error)
    except Exception as error:
        kind = "" if isinstance(error, UsageError) else f"{type(error).__name__}: "
        reason = (
            f"{task} it in a fresh process fails: {kind}{str(error).rstrip('.')}. {_DO_WITHOUT}"
        )
    answer.write_bytes(pickle.dumps((result, reason and " ".join(reason.split()))))


def _save(settings: EnvSettings, seed: int, steps: int) -> tuple[bytes, bool, list[int]]:
    seed_global_streams(seed)
    with make_env(settings) as env:
        env.reset(seed)
        player = RandomPlayer(env, seed)
        player.run(steps // 2 + 1)
        if env.done.all():  # at an episode's start, there is little state to lose
            player.step()
        if (snapshot := env.snapshot()) is None:
            raise _NotExact(env.why_no_snapshot)
        return snapshot, "torch" in sys.modules, _play_on(env, seed, steps)


def _restore(
    settings: EnvSettings, seed: int, steps: int, snapshot: bytes, uses_torch: bool
) -> list[int]:
    if uses_torch:
        import torch  # noqa: F401  (a run has it from the start, with its stream seeded)
    seed_global_streams(seed)
    with make_env(settings) as env:
        notices = BufferingHandler(capacity=sys.maxsize)
        logging.getLogger("rltool").addHandler(notices)
        env.restore(snapshot)
        for record in notices.buffer:
            if not getattr(record, "is_exact", False):
                raise _NotExact(f"restoring it warns: {record.getMessage()}")
        return _play_on(env, seed, steps)


def _play_on(env: Any, seed: int, steps: int) -> list[int]:
    """It includes a reset, however long the episodes are."""
    seed_global_streams(seed)  # a resumed run has them restored as well
    player = RandomPlayer(env, seed)
    player.run(steps)
    env.reset()
    return player.run(steps + _STEPS_AFTER_RESET)


if __name__ == "__main__":
    _answer(*map(Path, sys.argv[1:]))
