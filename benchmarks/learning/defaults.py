"""rltool's defaults beside Stable-Baselines3's, on tasks that played no part in choosing them."""

from pathlib import Path
from statistics import fmean, variance
from typing import NamedTuple

from learning import peer, tasks
from learning.sweeps import compare, provenance, seeds, sweep
from tables import mean_and_each, table

SEEDS = 3
# The games' episodes are short, and their returns are largely luck.
EPISODES = {"games": 500, "physics": 30}


class Trial(NamedTuple):
    timesteps: int
    games: str
    physics: str


_WALKERS = "BipedalWalker-v3 Swimmer-v5 Walker2d-v5 Ant-v5"
_ARMS = "InvertedDoublePendulum-v5 Reacher-v5 Pusher-v5"
TRIALS = {
    "ppo": Trial(100_000, "Blackjack FrozenLake8x8-v1 Taxi-v4", f"{_ARMS} {_WALKERS}"),
    "dqn": Trial(
        50_000,
        "Blackjack CliffWalking FrozenLake-v1 FrozenLake8x8-v1 Taxi-v4",
        "DiscreteInvertedPendulum DiscreteDoublePendulum DiscreteReacher DiscreteSwimmer "
        "DiscreteBipedalWalker",
    ),
    "sac": Trial(
        10_000, "", f"InvertedPendulum-v5 {_ARMS} {_WALKERS} Humanoid-v5 HumanoidStandup-v5"
    ),
}


def section(agent: str, folder: Path) -> str:
    trial, peer_runs = TRIALS[agent], {}
    for kind, episodes in EPISODES.items():
        if names := getattr(trial, kind).split():
            words = [f"agent={agent}", f"env={','.join(map(_as_typed, names))}", "preset=none"]
            # Stable-Baselines3 would not see Taxi's masks.
            words += ["env.action_masks=false", f"trainer.timesteps={trial.timesteps}"]
            sweep(folder / "rltool" / kind, words, SEEDS, episodes)
            run = {"agent": agent, "timesteps": trial.timesteps, "episodes": episodes}
            for name in names:
                peer_runs[name] = [run | {"task": name, "seed": seed} for seed in seeds(SEEDS)]
    ours = {group.env: group.scores for group in compare(folder / "rltool")}
    return report(agent, ours, peer.scores("peers.defaults:final_return", peer_runs, folder))


def report(agent: str, ours: dict[str, list[float]], theirs: dict[str, list[float]]) -> str:
    verdicts = {task: verdict(ours[task], scores) for task, scores in theirs.items()}
    lines = [
        [task, mean_and_each(ours[task]), mean_and_each(theirs[task]), verdicts[task]]
        for task in theirs
    ]
    ahead, level, behind = map([*verdicts.values()].count, ("ahead", "level", "behind"))
    legend = (
        f"After {TRIALS[agent].timesteps:,} steps, rltool's {agent.upper()} is ahead on {ahead}, "
        f"level on {level} and behind on {behind}. {provenance()}"
    )
    return table(["Task"], ["rltool", "Stable-Baselines3", "rltool is"], lines, legend)


def verdict(ours: list[float], theirs: list[float]) -> str:
    """Level where the means are within one standard error of their difference."""
    lead = fmean(ours) - fmean(theirs)
    error = sum(variance(scores) / len(scores) for scores in (ours, theirs)) ** 0.5
    if abs(lead) <= error:
        return "level"
    return "ahead" if lead > 0 else "behind"


def _as_typed(task: str) -> str:
    return f"benchmarks/learning/tasks.py:{task}" if hasattr(tasks, task) else task
