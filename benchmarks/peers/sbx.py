"""A workload in SBX, which is Stable-Baselines3's interface over JAX."""

import flax.linen
import sbx

from peers.sb3 import training_of
from peers.training import Training
from workloads import Workload


def prepare(work: Workload, seed: int, device: str) -> Training:
    network = {"activation_fn": getattr(flax.linen, work.activation)}
    return training_of(getattr(sbx, work.agent.upper()), network, work, seed, device)
