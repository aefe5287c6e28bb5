"""The replay memory that a run has saved, as a dataset: `rltool record replay=RUN`."""

import math
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import numpy as np

from rltool.arrays import to_numpy
from rltool.datasets.minari_files import Episode, MinariWriter, check_free
from rltool.errors import UsageError
from rltool.runs.saves import Saves
from rltool.spaces import ActionCodec, Layout
from rltool.storage.checkpoints import Checkpoint
from rltool.trainers.evaluation.recording import Recording


def record_replay(run: Path, output: Path) -> Recording:
    """Rewards and ends are as the agent learned them. Episodes that ran on count as truncated."""
    check_free(output)
    described = Checkpoint.open(run).description.get("policy") or {}
    save = Saves(run, 0).newest(math.inf, with_env=False)
    memories = [state for _, state in save.state["memories"]] if save and described else []
    if len(memories) != 1 or not memories[0]["steps"] or "log_prob" in memories[0]["tensors"]:
        raise UsageError(
            f"{run} has no replay memory among its checkpoints. replay= takes the run directory of "
            "one off-policy agent, such as xqc or dqn."
        )
    (memory,) = memories
    if memory["layout"]["kind"] == "frames":
        raise UsageError(f"{run} has memory=frames, which replay= cannot turn into episodes.")
    observations, actions = (
        Layout(described["observations"]),
        ActionCodec(Layout(described["actions"])),
    )
    columns = {name: to_numpy(tensor) for name, tensor in memory["tensors"].items()}
    with closing(MinariWriter(output, observations, actions.layout)) as writer:
        for steps in _episodes(columns, memory["steps"]):
            writer.add(_episode(columns, steps, observations, actions))
        writer.finish("The replay memory of a run of rltool.")
    return Recording(output, writer.steps, writer.returns)


def _episodes(columns: Mapping[str, np.ndarray], added: int) -> Iterator[tuple[np.ndarray, int]]:
    """The slots of each episode, with its row."""
    filled, rows = columns["valid"].shape
    oldest_first = np.arange(added - filled, added) % filled
    for row in range(rows):
        slots = oldest_first[columns["valid"][oldest_first, row]]
        is_last = columns["terminated"][slots, row] | columns["truncated"][slots, row]
        for start, stop in pairwise(sorted({0, *(np.flatnonzero(is_last) + 1), len(slots)})):
            yield slots[start:stop], row


def _episode(
    columns: Mapping[str, np.ndarray],
    steps: tuple[np.ndarray, int],
    observations: Layout,
    actions: ActionCodec,
) -> Episode:
    slots, row = steps

    def with_last(name: str) -> np.ndarray:
        return np.concatenate([columns[name][slots, row], columns[f"next_{name}"][slots[-1:], row]])

    return Episode(
        [with_last(leaf.label("observation")).astype(leaf.dtype) for leaf in observations.leaves],
        actions.decode(columns["action"][slots, row]),
        columns["reward"][slots, row],
        bool(columns["terminated"][slots[-1], row]),
        with_last("action_mask") if "action_mask" in columns else None,
    )
