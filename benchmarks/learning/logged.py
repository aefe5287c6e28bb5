"""rltool's side of the comparison with d3rlpy. Each function runs in a process of its own."""

import time

import numpy as np
import torch

import rltool
from rltool.agents import IQL


def describe(path: str) -> dict[str, float]:
    dataset = rltool.load_dataset(path)
    return {"steps": len(dataset), "mean_return": float(dataset.returns.mean())}


def write_arrays(path: str, output: str) -> None:
    """In d3rlpy's form, where an episode that is cut off ends on a row that it only reaches."""
    dataset = rltool.load_dataset(path)
    is_kept = dataset.valid | np.roll(~dataset.terminated, 1)
    arrays = {"observations": dataset.observation[0], "actions": dataset.action}
    arrays |= {"rewards": dataset.reward, "terminals": dataset.terminated}
    arrays["timeouts"] = ~dataset.valid
    np.savez(output, **{name: array[is_kept] for name, array in arrays.items()})


def score(policy: str, env: str, episodes: int) -> float:
    """Of d3rlpy's exported policy, on the episodes that rltool's runs are scored on."""
    network = torch.jit.load(policy)

    @torch.no_grad()
    def act(observation: np.ndarray) -> np.ndarray:
        return network(torch.as_tensor(observation[None], dtype=torch.float32))[0].numpy()

    return rltool.evaluate(act, env, episodes=episodes).mean_return


def rate(path: str, width: int, threads: int, updates: int = 1000) -> float:
    torch.set_num_threads(threads)
    dataset = rltool.load_dataset(path)
    agent = IQL(dataset.observation_space, dataset.action_space, model={"hidden": [width, width]})
    agent.use_dataset(dataset)
    agent.learn_from_memory(50)
    began = time.perf_counter()
    agent.learn_from_memory(updates)
    return updates / (time.perf_counter() - began)
