"""A workload in rejax, which compiles the whole run, with gymnax's rewrite of the env."""

from typing import Any

import jax
import numpy as np
import rejax

from peers.playing import mean_return
from peers.training import Training
from workloads import Workload


def prepare(work: Workload, seed: int, device: str) -> Training:
    algorithm = rejax.get_algo(work.agent).create(**_settings(work))
    algorithm = algorithm.replace(eval_callback=lambda *_: 0.0)
    state = None

    def run() -> None:
        nonlocal state
        state, _ = jax.block_until_ready(jax.jit(algorithm.train)(jax.random.PRNGKey(seed)))

    @jax.jit
    def most_likely(observations: jax.Array) -> jax.Array:
        actor = algorithm.actor.bind(state.actor_ts.params)
        mode = actor._action_dist(observations).mode()  # its public methods all sample
        if work.agent == "ppo":
            return mode
        return actor.action_loc + actor.action_scale * jax.numpy.tanh(mode)

    return Training(run, lambda: mean_return(work, lambda each: np.asarray(most_likely(each))))


def _settings(work: Workload) -> dict[str, Any]:
    settings = {
        "env": work.env,
        "num_envs": work.num_envs,
        "total_timesteps": work.timesteps,
        "eval_freq": work.timesteps,
        "learning_rate": work.learning_rate,
    }
    layers, activation = {"hidden_layer_sizes": work.hidden}, {"activation": work.activation}
    if work.agent == "ppo":
        return settings | {
            "agent_kwargs": layers | activation,
            "num_steps": work.rollout,
            "num_epochs": work.epochs,
            "num_minibatches": work.rollout * work.num_envs // work.batch_size,
            "ent_coef": 0.0,
            "max_grad_norm": 0.5,  # which it applies to each element
        }
    return settings | {
        **layers,  # its SAC would ignore them among the agent_kwargs
        "agent_kwargs": activation,
        "buffer_size": work.memory_size,
        "fill_buffer": work.learning_starts,
        "batch_size": work.batch_size,
        "polyak": 0.995,
    }
