"""Stable-Baselines3 on the settings of presets that fall short: a bug would put rltool behind."""

from pathlib import Path

from omegaconf import OmegaConf
from scipy.stats import trim_mean

from learning import peer
from learning.sweeps import Group, seeds
from results import Row
from tables import score, table


def report(groups: list[Group], folder: Path) -> str:
    runs = {f"{group.env} {group.agent}": _peer_runs(group) for group in groups}
    theirs = peer.scores("peers.presets:final_return", runs, folder)
    lines = [
        [group.env, group.agent, _cell(group.scores), _cell(scores)]
        for group, scores in zip(groups, theirs.values(), strict=True)
    ]
    legend = "The rows that fall short, beside Stable-Baselines3 with the preset's settings."
    return table(["Env", "Agent"], ["rltool", "Stable-Baselines3"], lines, legend)


def _cell(scores: list[float]) -> str:
    return f"**{score(trim_mean(scores, 0.25))}** ({', '.join(map(score, scores))})"


def _peer_runs(group: Group) -> list[Row]:
    from rltool import agents  # here, since it loads torch

    config = OmegaConf.to_container(OmegaConf.load(group.runs[0] / "config.yaml"))
    if usual := getattr(getattr(agents, group.agent), "usual_learn_step", None):
        settings = config["agent"]
        settings["learn_step"] = settings["learn_step"] or usual(config["env"]["num_envs"])
    run = {"agent": group.agent, "config": config}
    return [run | {"seed": seed} for seed in seeds(len(group.scores))]
