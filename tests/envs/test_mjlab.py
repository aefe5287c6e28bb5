"""The real mjlab on the CPU, which speaks Isaac Lab's protocol."""

import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.resume.kit import curves_of

ROOT = Path(__file__).parents[2]


def python_with_mjlab():
    venv = Path(sys.prefix, "apart", "mjlab")
    python, done = venv / "bin/python", venv / ".installed"
    if not done.exists():
        make = ["make", "venv", f"VENV={venv}", f"PYTHON={sys.executable}"]
        subprocess.run(make, cwd=ROOT, check=True)
        # Or its torchvision would replace the CPU's torch with gigabytes of a newer one.
        torch = f"torch=={version('torch').partition('+')[0]}"
        install = [python, "-m", "pip", "install", "--quiet", "--editable", ".", "--group", "mjlab"]
        subprocess.run([*install, torch], cwd=ROOT, check=True)
        done.touch()
    return python


@pytest.mark.slow
def test_ppo_learns_to_balance(tmp_path):
    env = Path(__file__).with_name("on_real_mjlab.py")
    words = [f"env={env}:balance", "env.num_envs=64", "agent.learn_step=24", "agent.batch_size=192"]
    words += ["agent.learning_rate=1e-3", "agent.gamma=0.95", "agent.initial_log_std=-1"]
    words += ["trainer.timesteps=115200", "trainer.eval_interval=0", "trainer.eval_episodes=3"]
    words += ["backend=eager", "threads=1", f"run_dir={tmp_path}"]
    command = [python_with_mjlab(), "-m", "rltool", "train", *words]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    returns = [line["episode/return"] for line in curves_of(tmp_path) if "episode/return" in line]
    final = json.loads((tmp_path / "summary.json").read_text())["mean_return"]
    assert returns[0] < 2.5 and returns[-1] > 3.5 and final > 4  # of at most 5
