"""Trains Stable-Baselines3, with a core for each run."""

from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from machine import usable_cores
from processes import call
from results import Results, Row
from venvs import TORCH


def scores(function: str, runs: dict[str, list[Row]], folder: Path) -> dict[str, list[Any]]:
    """What `function` returns for each run's keywords. Those that `folder` holds are not redone."""
    results = Results(folder / "sb3.jsonl")
    missing = [run for group in runs.values() for run in group if not results.find(**run)]
    python = TORCH.python() if missing else None

    def train(run: Row) -> Row:
        return run | {"score": call(function, python=python, **run)[0]}

    pool = ThreadPoolExecutor(usable_cores())
    try:
        for finished in as_completed([pool.submit(train, run) for run in missing]):
            results.add(finished.result())
    finally:
        pool.shutdown(cancel_futures=True)
    return {name: [results.find(**run)[0]["score"] for run in runs[name]] for name in runs}
