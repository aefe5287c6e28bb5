"""d3rlpy, with rltool's networks, rates and scalers."""

import time

import d3rlpy
import numpy as np
import torch
from d3rlpy import algos, preprocessing

_RATE = 1e-3


def _prepared(agent: str, arrays: str, width: int):
    data = dict(np.load(arrays))
    dataset = d3rlpy.dataset.MDPDataset(**data, action_space=d3rlpy.ActionSpace.CONTINUOUS)
    encoder = d3rlpy.models.VectorEncoderFactory([width, width])
    shared = {"batch_size": 256, "observation_scaler": preprocessing.StandardObservationScaler()}
    if agent == "bc":
        config = algos.BCConfig(learning_rate=_RATE, encoder_factory=encoder, **shared)
        return config.create(device="cpu:0"), dataset
    size = float(np.sqrt(np.mean(data["rewards"] ** 2)))
    shared["reward_scaler"] = preprocessing.MultiplyRewardScaler(1 / size)
    for role in ("actor", "critic"):
        shared |= {f"{role}_learning_rate": _RATE, f"{role}_encoder_factory": encoder}
    if agent == "iql":
        config = algos.IQLConfig(value_encoder_factory=encoder, **shared)
    else:
        config = algos.TD3PlusBCConfig(**shared)
    return config.create(device="cpu:0"), dataset


def _fit(algorithm, dataset, updates: int) -> None:
    quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
    algorithm.fit(dataset, n_steps=updates, n_steps_per_epoch=updates, **quiet)


def train(agent: str, arrays: str, updates: int, seed: int, output: str) -> None:
    torch.set_num_threads(1)
    d3rlpy.seed(seed)
    algorithm, dataset = _prepared(agent, arrays, 128)
    _fit(algorithm, dataset, updates)
    algorithm.save_policy(output)


def rate(arrays: str, width: int, threads: int, updates: int = 300) -> float:
    torch.set_num_threads(threads)
    algorithm, dataset = _prepared("iql", arrays, width)
    _fit(algorithm, dataset, 20)  # which fits the scalers
    began = time.perf_counter()
    for _ in range(updates):
        algorithm.update(dataset.sample_transition_batch(256))
    return updates / (time.perf_counter() - began)
