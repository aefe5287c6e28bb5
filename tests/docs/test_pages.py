"""Runs each page's commands and snippets in order, in a scratch folder, on a tiny budget.

A block whose first line is a comment with a file's name is also saved as that file. A `text` block
is not run. An argument in [brackets] is typed without them.
"""

import ast
import re
import shlex
import shutil
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

import rltool
from rltool.cli import main
from tests.docs import users_code
from tests.docs.pages import PAGES, ROOT, blocks
from tests.extras import names_a_missing_env

# What does not run here, by a pattern that finds it. An `rltool train` in it is still composed, a
# snippet is still parsed, and make's targets and Python's scripts must exist.
CANNOT_RUN = {
    r"^make ": "builds a venv, or runs these very tests",
    r"^pip ": "installs packages",
    r"^python -m venv |^source ": "makes a venv, or enters it",
    r"^python (benchmarks|docs)/": "takes long, and rewrites files of the project",
    r"^python examples/coopihc|rltool\.policy\.coopihc": "CoopIHC is installed by hand",
    r"^tensorboard ": "serves until it is stopped",
    r"^torchrun ": "starts ranks; tests/trainers/test_torchrun.py does so",
    r"submitit_slurm": "needs Slurm",
    r"load_isaac": "needs NVIDIA's simulator",
    r"wandb sync|import mlflow": "needs another tool and its server",
    r"rltool completion": "is for a shell; tests/cli/test_completion.py tries it",
}

TRAINING = {
    "trainer.timesteps": 64,
    "trainer.log_interval": 0,
    "trainer.eval_interval": 0,
    "trainer.eval_episodes": 1,
    "trainer.eval_max_episode_steps": 5,
    "backend": "eager",
}
ADDED = {
    "train": TRAINING,
    "tune": TRAINING | {"trials": 1, "seeds": 1, "finalists": 1, "final_seeds": 1, "workers": 1},
    "eval": {"episodes": 1},
    "check": {"steps": 200},
    "record": {"episodes": 2},
}
OFFLINE = {"agent=bc", "agent=iql", "agent=td3_bc"}
REPLACED = {
    r"range\(\d+\)": "range(2)",
    r"range\(106,111\)": "106,107",
    r"max_size=\S+": "max_size=1000",
    r"hydra/launcher=joblib": "",  # each of its processes would import torch
}


@pytest.fixture(scope="module")
def trained_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs") / "run"
    rltool_command(["train", f"run_dir={folder}"], {"trainer.timesteps": 32})
    return folder


@pytest.mark.parametrize("page", [*filter(blocks, PAGES)], ids=lambda page: page.name)
def test_page_runs(page, trained_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    provide_files(page, trained_run)
    names = provided_names()
    for language, text in blocks(page):
        if language == "sh":
            for line in text.replace("\\\n", " ").splitlines():
                run_command(line)
        elif language == "python":
            run_snippet(text, names)
        elif language == "yaml" and not file_name(text):
            write("unnamed/experiment/block.yaml", text)
            rltool_command(["train", "-cd", "unnamed", "experiment=block"])
        else:
            assert language in ("yaml", "text")


def cannot_run(text):
    return any(re.search(pattern, text) for pattern in CANNOT_RUN)


def run_command(line):
    words = [re.sub(r"^\[(.*=.*)\]$", r"\1", word) for word in shlex.split(line, comments=True)]
    words = [word for word in words if word != "..."]
    if not words or names_a_missing_env(line):
        return
    if not cannot_run(" ".join(words)):
        assert words[0] == "rltool", f"Add this to CANNOT_RUN, with the reason: {line}"
        rltool_command(words[1:])
    elif "rltool train" in " ".join(words):
        assert main([*words[words.index("train") :], "--cfg", "job"]) == 0, line
    elif words[0] == "make":
        assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text()
    elif words[0] == "python" and words[1] != "-m":
        assert (ROOT / words[1]).exists()


def rltool_command(words, changes=()):
    added = ADDED.get(words[0], {}) | dict(changes)
    if OFFLINE.intersection(words) and "trainer.timesteps" in added:
        added["trainer.updates"] = added.pop("trainer.timesteps") // 8
        if not any(word.startswith("env=") for word in words):
            del added["trainer.eval_episodes"], added["trainer.eval_max_episode_steps"]
    if words[0] == "tune" and not Path("STUDY").exists():
        added["study"] = "STUDY"
    for pattern, replacement in REPLACED.items():
        words = [re.sub(pattern, replacement, word) for word in words]
    words = [word for word in words if word and word.partition("=")[0] not in added]
    words += [f"{key}={value}" for key, value in added.items()]
    assert main(words) == 0, shlex.join(words)


def run_snippet(text, names):
    if cannot_run(text):
        ast.parse(text)
        return
    is_recurrent_export = "def act(observation, first)" in text
    if is_recurrent_export:
        rltool_command(["train", "model=lstm", "run_dir=lstm"])
        rltool_command(["export", "checkpoint=lstm", "output=lstm.onnx"])
        names["session"] = type(names["session"])("lstm.onnx")
    exec(re.sub(r'"timesteps": [\d_]+', '"timesteps": 96', text), names)
    if "def act(observation" in text:
        assert names["act"](names["observation"], *[True] * is_recurrent_export) in (0, 1)


# What the pages leave to the reader


def provided_names():
    return {
        "rltool": rltool,
        "nn": torch.nn,
        "observation": np.zeros(4, np.float32),
        "my_env": users_code.MyEnv(),
        "bare_env": gymnasium.make("CartPole-v1"),
        "FlattenObservation": gymnasium.wrappers.FlattenObservation,
        "OnlyPositions": users_code.OnlyPositions,
        "Moves": users_code.Moves,
    }


def provide_files(page, trained_run):
    for name in ("RUN_DIR", "outputs/RUN"):
        shutil.copytree(trained_run, name)
    shutil.copy(trained_run / "checkpoints/last.safetensors", ".")
    for name in ("my_env.py", "my_net.py", "my_wrappers.py"):
        shutil.copy(users_code.__file__, name)
    Path("examples").symlink_to(ROOT / "examples")
    write("my_conf/experiment/try_this.yaml", "agent.gamma: 0.9\n")
    for _, text in blocks(page):
        if name := file_name(text):
            write(name, text)
        elif text.startswith("week,"):
            write("log.csv", text)
    if any("model.zip" in text for _, text in blocks(page)):
        save_stable_baselines_model()


def file_name(block):
    match = re.match(r"# (\S+\.(py|yaml))\n", block)
    return match and match[1]


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def save_stable_baselines_model():
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    env = VecNormalize(DummyVecEnv([lambda: gymnasium.make("Pendulum-v1")]))
    PPO("MlpPolicy", env, device="cpu").save("model.zip")
    env.save("stats.pkl")
