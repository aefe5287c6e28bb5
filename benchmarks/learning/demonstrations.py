"""What a rule's episodes are worth to agents that go on to play."""

import json
from pathlib import Path
from statistics import median
from typing import NamedTuple

from learning.sweeps import compare, provenance, rltool, seeds, sweep
from tables import score, short_count, table

SEEDS = 3
_RULES = "benchmarks/learning/rules.py"


class Task(NamedTuple):
    env: str
    rule: str
    agent: str
    timesteps: int
    source: str = "bc"  # what learns from the rule's episodes first


CARRIED_ON = [
    Task("examples/inventory.py:Shop", "examples/inventory.py:rule", "ppo", 100_000),
    Task("Pendulum-v1", f"{_RULES}:pump", "sac", 12_000),
    Task("Pendulum-v1", f"{_RULES}:pump", "xqc", 12_000, "iql"),
]
# With the return that counts as solved.
SPARSE = {
    Task("MountainCar-v0", f"{_RULES}:swing", "dqn", 120_000): -130,
    Task("MountainCarContinuous-v0", f"{_RULES}:swing_smoothly", "xqc", 30_000): 90,
}


def _recorded(task: Task, folder: Path, episodes: int) -> Path:
    if not (data := folder / "data").exists():
        playing = (f"policy={task.rule}", f"env={task.env}", f"episodes={episodes}")
        rltool("record", *playing, "noise=0.05", f"output={data}")
    return data


def _evaluations(run: Path) -> dict[int, float]:
    rows = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return {row["timesteps"]: row["eval/return"] for row in rows if "eval/return" in row}


def _mean_return(file: Path) -> float:
    return json.loads(file.read_text())["mean_return"]


def carrying_on_section(folder: Path) -> str:
    lines = []
    for task in CARRIED_ON:
        own = folder / task.agent
        data, env, rows = _recorded(task, own, 100), f"env={task.env}", []
        for seed in seeds(2 + SEEDS)[2:]:  # The first two took part in finding a fault.
            clone, run = own / f"clone-{seed}", own / f"run-{seed}"
            usual = (f"seed={seed}", "threads=1", "resume=auto", "trainer.eval_episodes=30")
            cloning = (f"agent={task.source}", env, f"dataset={data}", "trainer.updates=1e4")
            rltool("train", *cloning, *usual, "trainer.eval_interval=0", f"run_dir={clone}")
            budget = f"trainer.timesteps={task.timesteps}"
            judging = f"trainer.eval_interval={task.timesteps // 25}"
            going_on = (f"agent={task.agent}", f"init_from={clone}", budget, judging)
            rltool("train", *going_on, *usual, f"run_dir={run}")
            first, *later = _evaluations(run).values()  # the first is in the warm-up
            ends = (score(_mean_return(each / "summary.json")) for each in (clone, run))
            rows.append([*ends, f"{(first - min(first, *later)) / abs(first):.0%}"])
        if not (of_rule := own / "rule.json").exists():
            rltool("eval", f"policy={task.rule}", env, "episodes=30", f"output={of_rule}")
        cells = [score(_mean_return(of_rule)), *map(", ".join, zip(*rows, strict=True))]
        agents = f"`{task.source}`, then `{task.agent}`"
        lines.append([task.env.rpartition(":")[2], agents, short_count(task.timesteps), *cells])
    figures = ["Steps", "The rule", "The clone", "At the end", "Deepest dip"]
    return table(["Env", "Agents"], figures, lines, provenance())


def sparse_section(folder: Path) -> str:
    lines = []
    for task, aim in SPARSE.items():
        own, cells, medians = folder / task.env, [], []
        words = [f"agent={task.agent}", f"env={task.env}", f"trainer.timesteps={task.timesteps}"]
        for name, data in {"alone": [], "helped": [f"dataset={_recorded(task, own, 20)}"]}.items():
            sweep(own / name, [*words, *data, f"trainer.target_return={aim}"], SEEDS, 10, 1000)
            curves = [_evaluations(run) for run in compare(own / name)[0].runs]
            steps = [next((at for at in each if each[at] >= aim), None) for each in curves]
            cells.append(", ".join(short_count(each) if each else "never" for each in steps))
            medians.append(median(each or task.timesteps for each in steps))
        bound = "under " * (medians[0] >= task.timesteps)
        share = f"{bound}{medians[1] / medians[0]:.2f}"
        lines.append(
            [task.env, f"`{task.agent}`", str(aim), short_count(task.timesteps), *cells, share]
        )
    figures = ["Aim", "Budget", "Steps alone", "With 20 episodes", "Share"]
    return table(["Env", "Agent"], figures, lines, provenance())
