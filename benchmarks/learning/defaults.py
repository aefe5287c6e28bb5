"""rltool's defaults beside Stable-Baselines3's, on tasks that played no part in choosing them."""

import json
from pathlib import Path
from statistics import fmean, variance
from typing import NamedTuple

from learning import curves, peer, user_tasks
from learning.matrix import IMAGES
from learning.sweeps import Group, compare, provenance, seeds, sweep
from results import Row
from tables import mean_and_each, table
from venvs import install_tasks

SEEDS, EPISODES = 3, 30
DISCRETE = """Pallets Queues Thermostat Maintenance Cargo
    Highway MiniGridEmpty MiniGridLavaGap MiniGridObstacles HigherLower"""
CONTINUOUS = """Warehouse Battery Tanks Fares Drone
    BallInCup FingerSpin PointMass ReacherEasy WalkerStand"""
_DRAWN = ("Warehouse", "Drone", "WalkerStand")  # in the README; chosen before any was run
_MOST_TIMESTEPS = {"Highway": 10_000}  # It takes under a hundred steps a second.


class Trial(NamedTuple):
    agent: str
    peer: str
    tasks: str
    timesteps: int


TRIALS = {
    "ppo-discrete": Trial("ppo", "ppo", DISCRETE, 100_000),
    "ppo-continuous": Trial("ppo", "ppo", CONTINUOUS, 100_000),
    "replay-discrete": Trial("rainbow", "dqn", DISCRETE, 30_000),
    "replay-continuous": Trial("xqc", "sac", CONTINUOUS, 10_000),
}


def section(name: str, folder: Path) -> str:
    install_tasks()
    trial, peer_runs = TRIALS[name], {}
    for task in trial.tasks.split():
        timesteps = min(trial.timesteps, _MOST_TIMESTEPS.get(task, trial.timesteps))
        module = "user_tasks" if hasattr(user_tasks, task) else "packaged_tasks"
        words = [f"agent={trial.agent}", f"env=benchmarks/learning/{module}.py:{task}"]
        sweep(folder / "rltool" / task, [*words, f"trainer.timesteps={timesteps}"], SEEDS, EPISODES)
        run = {"agent": trial.peer, "module": module, "task": task, "timesteps": timesteps}
        peer_runs[task] = [run | {"episodes": EPISODES, "seed": seed} for seed in seeds(SEEDS)]
    ours = {group.env: group for group in compare(folder / "rltool")}
    theirs = peer.scores("peers.defaults:final_return", peer_runs, folder)
    if name == "replay-continuous":
        _draw(ours, theirs)
    return report(ours, theirs)


def _draw(ours: dict[str, Group], theirs: dict[str, list[Row]]) -> None:
    panels = {
        task: ([*map(curves.of_run, ours[task].runs)], [run["curve"] for run in theirs[task]])
        for task in _DRAWN
    }
    names = "rltool's XQC", "Stable-Baselines3's SAC"
    curves.draw(panels, names, IMAGES / "results-defaults.svg")


def report(ours: dict[str, Group], theirs: dict[str, list[Row]]) -> str:
    lines = []
    for task, runs in theirs.items():
        own, scores = ours[task], [run["return"] for run in runs]
        summaries = [json.loads((run / "summary.json").read_text()) for run in own.runs]
        seconds = (f"{fmean(x['train_s'] for x in each):.0f}" for each in (summaries, runs))
        both = map(mean_and_each, (own.scores, scores))
        lines.append([task, f"{own.timesteps:,}", *both, verdict(own.scores, scores), *seconds])
    ahead, level, behind = map([line[4] for line in lines].count, ("ahead", "level", "behind"))
    legend = f"rltool is ahead on {ahead}, level on {level} and behind on {behind}. {provenance()}"
    figures = ["Steps", "rltool", "Stable-Baselines3", "rltool is", "Its seconds", "SB3's"]
    return table(["Task"], figures, lines, legend)


def verdict(ours: list[float], theirs: list[float]) -> str:
    """Level where the means are within one standard error of their difference."""
    lead = fmean(ours) - fmean(theirs)
    error = sum(variance(scores) / len(scores) for scores in (ours, theirs)) ** 0.5
    if abs(lead) <= error:
        return "level"
    return "ahead" if lead > 0 else "behind"
