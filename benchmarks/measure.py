"""One timed training of any tool, in a process of its own."""

import json
import sys
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from machine import usable_cores
from plan import Plan
from processes import call, run
from results import Row
from venvs import JAX, VENV_OF
from workloads import WORKLOADS, Workload

_PROBE_SCALE = 0.015
_RLTOOLS_BUILDS = ({}, {"RL_TOOLS_DISABLE_MKL": "1"})  # with MKL, and with its own products
_OF_THE_SUMMARY = ("steps_per_s", "train_s", "timesteps", "updates", "threads", "backend")


def measure(plan: Plan, tool: str, work: Workload, seed: int, length: float = 1) -> Row:
    scale = plan.scale * length
    if tool == "rltool":
        return _measure_rltool(work.scaled(scale), seed, plan.device)
    train = partial(_measure_peer, plan, tool, work, seed, scale)
    if tool != "rltools":
        return train(best_threads(plan, tool, work.name), None)

    def probe() -> Row:
        """It also leaves the C++ compiled."""
        speeds = [train(None, each)["steps_per_s"] for each in _RLTOOLS_BUILDS]
        return {"build": speeds.index(max(speeds))}

    key = {"section": "threads", "tool": tool, "workload": work.name, "in_cpp": work.is_compiled}
    return train(None, _RLTOOLS_BUILDS[plan.results.once(key, probe)["build"]]) | {"threads": 1}


def _measure_peer(
    plan: Plan,
    tool: str,
    work: Workload,
    seed: int,
    scale: float,
    threads: int | None,
    variables: Mapping[str, str] | None,
) -> Row:
    result, cost = call(
        "peers.training:train",
        python=VENV_OF[tool].python(),
        variables=variables,
        **{"tool": tool, "workload": work.name, "scale": scale, "is_compiled": work.is_compiled},
        **{"seed": seed, "device": plan.device, "threads": threads},
    )
    process_s = cost.process_s - result.pop("untimed_s")
    return result | {"process_s": process_s, "threads": threads}


def best_threads(plan: Plan, tool: str, workload: str) -> int | None:
    """A peer's quickest count in a short probe. JAX chooses for itself."""
    if VENV_OF[tool] is JAX:
        return None
    cores = usable_cores()
    counts = [*(each for each in (1, 2, 4, 8, 16) if each < cores), cores]
    key = {"tool": tool, "workload": workload}

    def probe() -> Row:
        options = {"scale": min(plan.scale, _PROBE_SCALE), "device": plan.device, "counts": counts}
        python = VENV_OF[tool].python()
        return {"threads": call("peers.training:best_threads", python=python, **key, **options)[0]}

    return plan.results.once({"section": "threads", **key}, probe)["threads"]


def arguments_for(work: Workload) -> list[str]:
    env = [f"env=compiled/{work.env}"] * work.is_compiled
    return [f"experiment=bench/{work.name}", f"trainer.timesteps={work.timesteps}", *env]


def train_rltool(
    arguments: list[str], *, episodes: int = 0, variables: Mapping[str, str] | None = None
) -> Row:
    """`rltool train`. Any `episodes` are played afterwards, by a process that is not timed."""
    if variables is None:
        _warm_up()
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "rltool", "train", *arguments, "run_dir=run"]
        cost = run(command, Path(folder), variables)
        run_dir = Path(folder, "run")
        summary = json.loads((run_dir / "summary.json").read_text())
        if episodes:
            checkpoint = next(run_dir.rglob("last.safetensors"))
            summary["mean_return"], _ = call(
                "measure:mean_return", checkpoint=str(checkpoint), episodes=episodes
            )
    row = {name: summary.get(name) for name in (*_OF_THE_SUMMARY, "mean_return", "training_return")}
    return row | {"selection_return": summary.get("selection", {}).get("return")} | cost._asdict()


def mean_return(checkpoint: str, episodes: int) -> float:
    from rltool.trainers import evaluate_checkpoint

    return evaluate_checkpoint(checkpoint, episodes=episodes, deterministic=True).mean_return


def _measure_rltool(work: Workload, seed: int, device: str) -> Row:
    arguments = [*arguments_for(work), f"seed={seed}", f"device={device}"]
    arguments += ["backend=cuda_graph"] * (device == "cuda")
    row = train_rltool(arguments, episodes=work.episodes)
    if not work.updates <= row["updates"] <= work.most_updates:
        raise SystemExit(
            f"experiment=bench/{work.name} took {row['updates']:,} gradient steps in "
            f"{row['timesteps']:,} timesteps, but the workload has {work.updates:,}."
        )
    return row


@cache
def _warm_up() -> None:
    """The shortest runs leave the kernels, the envs and the bytecode compiled."""
    for name in ("ppo-cartpole", "ppo-pendulum"):
        shortest = WORKLOADS[name].scaled(0).compiled()
        train_rltool([*arguments_for(shortest), "device=cpu"], variables={})
