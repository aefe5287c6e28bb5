"""How a replay agent takes a dataset into its columns, its scalers and its minibatches."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from rltool.arrays import Array, like, to_numpy
from rltool.datasets.dataset import Dataset
from rltool.datasets.memory import DatasetMemory
from rltool.datasets.minari_files import check_same_actions
from rltool.errors import UsageError
from rltool.memories.draw import Draw
from rltool.policy.critic_state import split_layout

if TYPE_CHECKING:
    from rltool.agents.base.off_policy import OffPolicyAgent

_BYTES_AT_ONCE = 2**23


def memory_of(dataset: Dataset, agent: "OffPolicyAgent", valid: np.ndarray) -> DatasetMemory:
    """Refuses a dataset that does not fit. From then on the agent takes masks if it has them."""
    seen, states = split_layout(dataset.observations)
    if not seen.fits(agent.observations):
        raise UsageError(
            f"{dataset.name} has observations of {seen}, and the agent has {agent.observations}."
        )
    check_same_actions(dataset.name, dataset.actions, agent.actions, "the agent")
    if dataset.actions.unbounded != agent.actions.unbounded:
        raise UsageError(f"{dataset.name} lacks the action's bounds. Load it with the env.")
    if agent.needs_outcomes and dataset.lacks:
        role = dataset.lacks[0]
        never = ", or set that to null if no episode ends for good" if role == "terminated" else ""
        raise UsageError(
            f"{type(agent).__name__} learns from what steps led to, and {dataset.name} has no "
            f"column {role}.\nName yours with dataset.columns.{role}{never}. agent=bc needs none."
        )
    agent.use_action_masks(dataset.mask is not None)
    columns, of_critic = agent.columns, len(states.leaves) if states else 0
    arrays = dataset.observation[of_critic:] + ([] if dataset.mask is None else [dataset.mask])
    observed = dict(zip(columns.observation, arrays, strict=True))
    if columns.state:
        if not (states and agent.critic_states and states.fits(agent.critic_states)):
            raise UsageError(f"{dataset.name} lacks the state that agent.asymmetric_critic needs.")
        observed |= zip(columns.state, dataset.observation, strict=False)
    return DatasetMemory(
        dataset, observed, valid, agent.device, agent.memory.n_step, agent.history_len
    )


def fit_scalers(agent: "OffPolicyAgent", memory: DatasetMemory) -> None:
    """Moves their statistics toward all of the memory's steps."""
    length = max(1, _BYTES_AT_ONCE * memory.steps // memory.nbytes)
    for start in range(0, memory.steps, length):
        span = slice(start, start + length)
        if (valid := memory["valid"][span]).any():
            agent.update_scalers(lambda name: memory[name][span][valid])  # noqa: B023 (called now)
    if (scaler := agent.reward_scaler) is None:
        return
    rows = agent.memory.num_envs  # for each of which the scaler follows a return

    def by_row(name: str) -> Tensor:
        padded = torch.nn.functional.pad(memory[name][:, 0], (0, -memory.steps % rows))
        return padded.view(rows, -1).T

    rewards, ended, valid = by_row("reward"), by_row("terminated"), by_row("valid")
    ended = ended | by_row("truncated")
    length = _BYTES_AT_ONCE // 8 // rows
    for start in range(0, len(rewards), length):
        scaler.update(*(each[start : start + length] for each in (rewards, ended, valid)))
    if (running := agent.episode_state.get("running_return")) is not None:
        running.zero_()


def joined(own: Draw, logged: Draw, names: list[str]) -> Draw:
    """Each minibatch has the agent's own steps first. Those of the dataset weigh 1."""

    def column(name: str) -> Array:
        (ours,) = own.gather([name]).values()
        theirs = (
            np.ones(logged.shape, np.float32) if name == "weight" else logged.gather([name])[name]
        )
        if isinstance(ours, Tensor):
            return torch.cat([ours, like(theirs, ours)], 1)
        return np.concatenate([ours, to_numpy(theirs)], 1)

    return Draw.of_columns({name: column(name) for name in names})
