"""Each preset's last policy, beside the published figure."""

from pathlib import Path
from typing import NamedTuple

from learning import shortfalls
from learning.published import PUBLISHED
from learning.sweeps import Group, compare, provenance, sweep
from tables import score, short_count, table
from venvs import ROOT

IMAGES = ROOT / "docs" / "images"
EPISODES = 100
# Envs step together, so a run's last step can cross its budget.
_OVERSHOOT = 1.005


class Sweep(NamedTuple):
    agents: str
    envs: str
    seeds: int = 5


_CONTINUOUS = "Pendulum-v1,MountainCarContinuous-v0"
SWEEPS = {
    "discrete": [Sweep("ppo,a2c,trpo,dqn", "CartPole-v1,Acrobot-v1,MountainCar-v0,LunarLander-v3")],
    "continuous": [
        Sweep("ppo", _CONTINUOUS),
        Sweep("sac,td3,ddpg", _CONTINUOUS, 3),
        Sweep("sac,td3", "LunarLanderContinuous-v3", 3),
    ],
    "mujoco": [
        Sweep("ppo", "HalfCheetah-v5,Hopper-v5,Walker2d-v5", 3),
        Sweep("sac,td3", "HalfCheetah-v5", 3),
    ],
    "recent": [Sweep("xqc,tqc,crossq", "Pendulum-v1", 3)],
    "q-networks": [Sweep("rainbow,qrdqn,pqn", "CartPole-v1", 3)],
    "others": [
        Sweep("ppo", "examples/hidden_velocity.py:HiddenVelocity,dm_control/cartpole-swingup-v0"),
        Sweep("rpo", "Pendulum-v1"),
        Sweep("cem", "CartPole-v1"),
        Sweep("amp", "examples/amp_circle.py:Skater"),
        Sweep("ddqn", "Acrobot-v1"),
        Sweep("q_learning,sarsa", "Taxi-v4"),
        Sweep("ippo,mappo", "mpe2/simple_spread_v4"),
    ],
}


def section(name: str, folder: Path) -> str:
    for each in SWEEPS[name]:
        words = [f"agent={each.agents}", f"env={each.envs}"]
        sweep(folder / each.agents.replace(",", "-"), words, each.seeds, EPISODES)
    picture = IMAGES / f"results-{name}.svg"
    groups = compare(folder, {"steps": picture})
    parts = [report(groups), f"![Returns of training episodes](images/{picture.name})"]
    if short := [group for group in groups if _falls_short_in_full_steps(group)]:
        parts.append(shortfalls.report(short, folder))
    return "\n\n".join(parts)


def report(groups: list[Group]) -> str:
    figures = ["Steps", "IQM (95% interval)", "Each seed", "Seconds", "Published", "Reached"]
    return table(["Env", "Agent"], figures, map(_line, groups), provenance())


def _falls_short_in_full_steps(group: Group) -> bool:
    """A row with a fraction of the published steps is expected to."""
    figure = PUBLISHED.get(group.env, {}).get(group.agent)
    return bool(figure) and group.iqm < figure.score and group.timesteps > figure.timesteps / 2


def _line(group: Group) -> list[str]:
    low, high = map(score, group.interval)
    line = [group.env, group.agent, short_count(group.timesteps)]
    line += [f"**{score(group.iqm)}** ({low} to {high})", ", ".join(map(score, group.scores))]
    line += [f"{group.seconds:.0f}"]
    if (figure := PUBLISHED.get(group.env, {}).get(group.agent)) is None:
        return [*line, "", ""]
    is_reached = group.iqm >= figure.score and group.timesteps <= figure.timesteps * _OVERSHOOT
    published = f"{figure.score:g} at {short_count(figure.timesteps)} ({figure.source})"
    return [*line, published, "yes" if is_reached else "**no**"]
