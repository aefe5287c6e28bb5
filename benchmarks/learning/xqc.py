"""XQC's defaults on MuJoCo and dm_control: returns beside published ones, and what they cost."""

from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

from learning.matrix import IMAGES
from learning.sweeps import compare, points_of, provenance, sweep
from machine import usable_cores
from processes import call
from results import Results, Row
from tables import mean_and_each, score, table, times

SEEDS, EPISODES = 3, 5
HALFWAY, TIMESTEPS = 100_000, 200_000
# After 100,000 steps. docs/results.md says whose they are.
PUBLISHED = {
    "HalfCheetah-v5": {"SAC": 6156, "XQC": 8597},
    "Hopper-v5": {"SAC": 1103, "XQC": 2828},
    "Walker2d-v5": {"SAC": 690, "XQC": 3612},
    "Ant-v5": {"SAC": 747, "XQC": 3018},
    "Humanoid-v5": {"SAC": 632, "XQC": 3265},
}
PUBLISHED_ON_DM_CONTROL = {
    "dm_control/cheetah-run-v0": {"SAC": 310, "XQC": 722},
    "dm_control/walker-run-v0": {"SAC": 340, "XQC": 661},
}
RACED = ("HalfCheetah-v5", "Walker2d-v5")


class Evaluation(NamedTuple):
    timesteps: int
    seconds: float  # of training
    score: float


Curves = dict[str, list[list[Evaluation]]]  # by env, and then by seed


def mujoco_section(folder: Path) -> str:
    others = [env for env in PUBLISHED if env not in RACED][::-1]  # the slowest first
    for name, envs, interval in (("raced", RACED, 5000), ("others", others, 20_000)):
        words = ["agent=xqc", f"env={','.join(envs)}", "preset=none"]
        words += [f"trainer.timesteps={TIMESTEPS}", "trainer.checkpoint_interval=0"]
        sweep(folder / name, words, SEEDS, EPISODES, interval)
    pictures = {axis: IMAGES / f"results-xqc-{axis}.svg" for axis in ("steps", "seconds")}
    groups = {group.env: group for group in compare(folder, pictures, "evaluation")}
    curves = {env: [*map(evaluations_of, groups[env].runs)] for env in PUBLISHED}
    costs = _step_times(Results(folder / "step-times.jsonl"))
    shown = [f"![Returns against {axis}](images/{file.name})" for axis, file in pictures.items()]
    return "\n\n".join(
        [returns_table(curves), *shown, _cost_table(costs), race_table(curves, costs)]
    )


def dm_control_section(folder: Path) -> str:
    words = ["agent=xqc", f"env={','.join(PUBLISHED_ON_DM_CONTROL)}", "preset=none"]
    sweep(folder, [*words, "env.action_repeat=2", f"trainer.timesteps={HALFWAY // 2}"], SEEDS, 10)
    lines = [
        [
            each.env,
            mean_and_each(each.scores),
            f"{each.seconds:.0f}",
            *map(str, PUBLISHED_ON_DM_CONTROL[each.env].values()),
        ]
        for each in compare(folder)
    ]
    figures = ["Return", "Seconds", "Published SAC", "Published XQC"]
    return table(["Env"], figures, lines, provenance())


def evaluations_of(run: Path) -> list[Evaluation]:
    return [Evaluation(*x) for x in points_of(run, "timesteps", "time/train_s", "eval/return")]


def returns_table(curves: Curves) -> str:
    lines, means = [], []
    for env, seeds in curves.items():
        scores = [[_at(curve, steps).score for curve in seeds] for steps in (HALFWAY, TIMESTEPS)]
        minutes = median(_at(curve, TIMESTEPS).seconds for curve in seeds) / 60
        published = PUBLISHED[env].values()
        lines.append([env, *map(mean_and_each, scores), f"{minutes:.1f}", *map(str, published)])
        means.append([*map(fmean, scores), minutes, *published])
    early, late, minutes, *published = map(fmean, zip(*means, strict=True))
    overall = [f"**{score(early)}**", f"**{score(late)}**", f"{minutes:.1f}"]
    lines.append(["Mean", *overall, *(f"{each:.0f}" for each in published)])
    figures = ["At 100k", "At 200k", "Minutes to 200k", "Published SAC at 100k", "XQC at 100k"]
    return table(["Env"], figures, lines, provenance())


def race_table(curves: Curves, costs: list[Row]) -> str:
    lines = []
    for env in RACED:
        goal = PUBLISHED[env]["SAC"]
        firsts = [
            next((e.seconds for e in curve if e.score >= goal), None) for curve in curves[env]
        ]
        (cost,) = (row for row in costs if (row["env"], row["threads"]) == (env, 1))
        theirs, ours = HALFWAY * cost["sb3"], median(each or float("inf") for each in firsts)
        by_seed = ", ".join(f"{each:.0f}" if each else "never" for each in firsts)
        lines.append([env, str(goal), by_seed, f"{theirs:.0f}", times(theirs / ours)])
    legend = (
        "Seconds on one core until an evaluation first reaches SAC's published return, beside "
        "those that Stable-Baselines3's SAC takes for 100,000 steps at the rate above. The lead is "
        "that of the median seed."
    )
    return table(["Env"], ["Return", "XQC by seed", "Stable-Baselines3", "Lead"], lines, legend)


def _step_times(results: Results) -> list[Row]:
    keys = [
        {"env": env, "threads": threads}
        for env in PUBLISHED
        for threads in sorted({1, usable_cores()})
    ]
    return [
        results.once(key, lambda key=key: call("turns:xqc_beside_sac", **key)[0]) for key in keys
    ]


def _cost_table(costs: list[Row]) -> str:
    lines = [
        [row["env"], str(row["threads"])]
        + [f"{1000 * row[name]:.1f}" for name in ("xqc", "sac", "sb3")]
        + [times(row["xqc"] / row["sac"])]
        for row in costs
    ]
    figures = ["Threads", "XQC", "SAC", "Stable-Baselines3's SAC", "XQC over SAC"]
    legend = (
        "Milliseconds for a step of the env and its update, each agent with its defaults: medians "
        "of 30 turns that the three take in one process."
    )
    return table(["Env"], figures, lines, legend)


def _at(curve: list[Evaluation], timesteps: int) -> Evaluation:
    return next(each for each in curve if each.timesteps >= timesteps)
