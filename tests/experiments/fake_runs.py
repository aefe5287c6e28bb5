"""Run directories with chosen results."""

import json
from pathlib import Path

import yaml


def write_run(
    path, returns, *, seed=0, status="completed", seconds=2.0, metrics=None, code=None, **sections
):
    """`returns` are the evaluations, 100 steps apart; training returns are half of them.

    `metrics` has such a list for each name, and `code` a hash for each file. Without `metrics`, the
    run is one of the first release.
    """
    config = {
        "seed": seed,
        "agent": {"_target_": "rltool.agents.PPO", "gamma": 0.99},
        "env": {"id": "CartPole-v1", "kwargs": {}},
        "model": {"_target_": "rltool.models.MLP", "hidden": [64, 64]},
        "trainer": {"timesteps": 300},
    }
    for name, section in sections.items():
        config[name] = section if "_target_" in section else config.get(name, {}) | section
    logs = (
        {
            "timesteps": 100 * step,
            "eval/return": value,
            "episode/return": value / 2,
            "time/train_s": seconds * step / len(returns),
            **{f"eval/{name}": values[step - 1] for name, values in (metrics or {}).items()},
        }
        for step, value in enumerate(returns, 1)
    )
    path = Path(path)
    path.mkdir(parents=True)
    (path / "config.yaml").write_text(yaml.safe_dump(config))
    (path / "metrics.jsonl").write_text("".join(json.dumps(log) + "\n" for log in logs))
    if status:
        summary = {"status": status, "mean_return": returns[-1], "train_s": seconds}
        if metrics is not None:
            finals = {name: values[-1] for name, values in metrics.items()}
            summary |= {"metrics": {"length": 5, **finals}, "episodes": 10, "final_seed": 0}
        (path / "summary.json").write_text(json.dumps(summary))
    if code:
        files = {name: {"sha256": code[name], "path": name, "copied_bytes": 1} for name in code}
        version = {"timesteps": 0, "working_directory": "/", "files": files}
        (path / "code.json").write_text(json.dumps({"versions": [version]}))
    return path


def write_baseline(path, score, *, policy="random", metrics=None, episodes=10, **env):
    config = {"policy": policy, "seed": 0, "env": {"id": "CartPole-v1", "kwargs": {}} | env}
    summary = {"status": "completed", "mean_return": score, "train_s": 0.0, "episodes": episodes}
    summary |= {"metrics": {"length": 5, **(metrics or {})}, "final_seed": 0}
    Path(path).mkdir(parents=True)
    Path(path, "config.yaml").write_text(yaml.safe_dump(config))
    Path(path, "summary.json").write_text(json.dumps(summary))


def write_group(path, scores, **sections):
    for seed, score in enumerate(scores):
        write_run(Path(path, f"seed-{seed}"), [0, score / 2, score], seed=seed, **sections)
