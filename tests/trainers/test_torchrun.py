"""The command that docs/clusters.md advises for pre-emption, under the real torchrun."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from torch.distributed.run import get_args_parser

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
@pytest.mark.skipif(
    "--shutdown-timeout" not in get_args_parser().format_help(), reason="this torchrun is too old"
)
def test_sigusr1_to_torchrun_saves_every_rank_and_the_same_command_goes_on(tmp_path):
    page = (ROOT / "docs/clusters.md").read_text().replace("\\\n", " ")
    (advised,) = re.findall(r"^torchrun (.*resume=auto.*)$", page, re.MULTILINE)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    run = tmp_path / "run"
    command = [sys.executable, "-m", "tests.trainers.local_torchrun", f"--master-port={port}"]
    command += [*shlex.split(advised), "env=CartPole-v1", "backend=eager", f"run_dir={run}"]
    command += ["trainer.eval_interval=0", "trainer.eval_episodes=1", "trainer.log_interval=1"]
    options = {"cwd": ROOT, "env": os.environ | {"GLOO_SOCKET_IFNAME": "lo"}}

    # Bounded, since ranks that missed the signal would outlive torchrun.
    with subprocess.Popen([*command, "trainer.timesteps=2e5"], **options) as torchrun:
        while torchrun.poll() is None and not (run / "metrics.jsonl").exists():
            time.sleep(0.05)
        torchrun.send_signal(signal.SIGUSR1)
    assert torchrun.returncode == 1  # and not killed by the signal
    stopped = json.loads((run / "summary.json").read_text())
    assert (stopped["status"], stopped["reason"]) == ("interrupted", "SIGUSR1")
    assert len([*run.glob(f"checkpoints/**/step-*{stopped['timesteps']}")]) == 2

    further = f"trainer.timesteps={stopped['timesteps'] + 64}"
    subprocess.run([*command, further], check=True, timeout=300, **options)
    (resume,) = json.loads((run / "provenance.json").read_text())["resumes"]
    assert resume["timesteps"] == stopped["timesteps"]
