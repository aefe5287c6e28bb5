"""A workload in RLtools, on Gymnasium's Pendulum or on its own in C++. Compiling is not timed."""

import os
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import rltools
from gymnasium.wrappers import RescaleAction

from peers.playing import mean_return
from peers.training import Training
from workloads import Workload

_IN_CPP = {"path": str(Path(__file__).with_name("rltools_pendulum")), "action_dim": 1}
_LARGEST_TORQUE = 2


def prepare(work: Workload, seed: int, device: str) -> Training:
    def make_env() -> Any:
        env = RescaleAction(gymnasium.make(work.env), np.float32(-1), np.float32(1))
        env.reset(seed=seed)
        return env

    # It keeps one build for each name.
    blas = "plain" if "RL_TOOLS_DISABLE_MKL" in os.environ else "mkl"
    name = f"{'cpp' if work.is_compiled else 'python'}_{blas}_{work.timesteps}"
    module = getattr(rltools, work.agent.upper())(
        _IN_CPP if work.is_compiled else make_env,
        interface_name=name,
        enable_evaluation=False,
        **_settings(work),
    )
    state = module.State(seed)

    def run() -> None:
        while not state.step():
            pass

    def act(observations: np.ndarray) -> np.ndarray:
        return _LARGEST_TORQUE * np.array([state.action(each)[:1] for each in observations])

    return Training(run, lambda: mean_return(work, act))


def _settings(work: Workload) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "OPTIMIZER_ALPHA": work.learning_rate,
        "N_ENVIRONMENTS": work.num_envs,
    }
    for network in ("ACTOR", "CRITIC"):
        settings[f"{network}_HIDDEN_DIM"] = work.hidden[0]
        settings[f"{network}_NUM_LAYERS"] = len(work.hidden) + 1
        settings[f"{network}_ACTIVATION_FUNCTION"] = work.activation.upper()
    if work.agent == "ppo":
        return settings | {
            "TOTAL_STEP_LIMIT": work.timesteps,
            "ON_POLICY_RUNNER_STEPS_PER_ENV": work.rollout,
            "N_EPOCHS": work.epochs,
            "BATCH_SIZE": work.batch_size,
            "ACTION_ENTROPY_COEFFICIENT": 0.0,
        }
    return settings | {
        "STEP_LIMIT": work.timesteps,
        "REPLAY_BUFFER_CAP": work.memory_size,
        "N_WARMUP_STEPS": work.learning_starts,
        "ACTOR_BATCH_SIZE": work.batch_size,
        "CRITIC_BATCH_SIZE": work.batch_size,
        "ALPHA": 1.0,
    }
