"""Trains the presets for envs with goals, and prints each run's success rate and time.

    python benchmarks/goals.py FetchReach-v4 --sb3

Runs go one after another on one thread. docs/goals.md says what to install.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import torch

import rltool
from rltool.config.jobs import compose_job

AGENTS = {"FetchReach-v4": "sac", "parking-v0": "xqc", "FetchPush-v4": "xqc"}


def with_rltool(env: str, seed: int) -> Any:
    words = f"agent={AGENTS[env]}", f"env={env}", f"seed={seed}", "threads=1"
    trainer = {"eval_interval": 0, "eval_episodes": 1}
    with tempfile.TemporaryDirectory() as folder:
        return rltool.train(*words, trainer=trainer, run_dir=f"{folder}/run", quiet=True).policy


def with_sb3(env: str, seed: int) -> Any:
    """SAC with the preset's settings. Its buffer also gives four of five steps a future goal."""
    from stable_baselines3 import SAC, HerReplayBuffer

    config = compose_job(["agent=sac", f"env={env}"]).config
    agent, alike = (
        config["agent"],
        ("gamma", "learning_rate", "learning_starts", "batch_size", "tau"),
    )
    model = SAC(
        "MultiInputPolicy",
        gymnasium.make(env),
        replay_buffer_class=HerReplayBuffer,
        policy_kwargs={"net_arch": list(config["model"]["hidden"])},
        ent_coef=f"auto_{agent['temperature']}",
        seed=seed,
        device="cpu",
        **{name: agent[name] for name in alike},
    )
    model.learn(config["trainer"]["timesteps"])
    return lambda observation: model.predict(observation, deterministic=True)[0]


def measure(label: str, train: Callable[[], Any], env: str, episodes: int) -> None:
    began, cpu_before = time.perf_counter(), time.process_time()
    policy = train()
    seconds, cpu_seconds = time.perf_counter() - began, time.process_time() - cpu_before
    success = rltool.evaluate(policy, env, episodes=episodes).metrics["is_success"]
    print(
        f"{label}: success {success:.0%}, {seconds:.1f} s, {cpu_seconds:.1f} s of CPU", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="*", default=[*AGENTS])
    parser.add_argument("--seeds", nargs="+", type=int, default=[101, 102, 103])
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--sb3", action="store_true", help="runs Stable-Baselines3 after each")
    arguments = parser.parse_args()
    if arguments.sb3 and any(AGENTS[env] != "sac" for env in arguments.envs):
        parser.error("--sb3 takes the settings of a preset for SAC, and only FetchReach-v4 has one")
    torch.set_num_threads(1)
    libraries = {"rltool": with_rltool}
    if arguments.sb3:
        import stable_baselines3  # noqa: F401 (so that no run's time includes the import)

        libraries["Stable-Baselines3"] = with_sb3
    for env in arguments.envs:
        for seed in arguments.seeds:
            for name, train in libraries.items():
                label = f"{env}, seed {seed}, {name}"
                measure(label, partial(train, env, seed), env, arguments.episodes)


if __name__ == "__main__":
    main()
