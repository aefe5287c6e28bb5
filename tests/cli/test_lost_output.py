"""Output that cannot be written costs only the output."""

import os
import pty
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.cli.conftest import TINY_RUN

CHATTY = """
import os, signal, sys
from mine import Counter

class Chatty(Counter):
    def __init__(self, interrupts=False):
        super().__init__()
        self.interrupts = interrupts

    def step(self, action):
        print("a step", flush=True)
        print("a step", file=sys.stderr)
        if self.interrupts and not os.path.exists("signalled"):
            open("signalled", "w").close()
            os.killpg(0, signal.SIGINT)
        return super().step(action)

class Flood(Counter):
    def step(self, action):
        print("a step" * 100_000)
        return super().step(action)
"""
PRINTER = """
import os, sys
from rltool.stdio import outlast_lost_output

outlast_lost_output()
with open("data", "w") as file:
    for stream in (sys.stdout, sys.stderr):
        print("text" * 10_000, file=stream, flush=True)
        stream.buffer.write(b"left for the flush at exit")
    os.system("echo from a simulator; echo from a simulator >&2")
    file.write(str(file.fileno() > 2))
"""
needs_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="Linux has it")


def run_without_reader(*words, opener=os.pipe):
    reader, writer = opener()
    os.close(reader)
    with os.fdopen(writer, "wb") as gone:
        command = [sys.executable, *words]
        return subprocess.run(command, stdout=gone, stderr=gone, start_new_session=True).returncode


@pytest.mark.parametrize("buffering", [[], ["-u"]])
@pytest.mark.parametrize("opener", [os.pipe, pty.openpty])
def test_printing_outlasts_a_pipe_or_a_terminal(opener, buffering):
    assert run_without_reader(*buffering, "-c", PRINTER, opener=opener) == 0
    assert Path("data").read_text() == "True"


@pytest.mark.parametrize(
    ("redirection", "notes"),
    [
        (">&- 2>&-", 0),
        ("<&- >&-", 0),
        pytest.param(">/dev/full", 1, marks=needs_full_device),
        pytest.param(">/dev/full 2>&1", 0, marks=needs_full_device),
    ],
)
def test_printing_outlasts_a_closed_or_full_file(redirection, notes):
    command = ["sh", "-c", f'"$0" -c "$1" {redirection}', sys.executable, PRINTER]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("note: Output is being lost")) == (0, notes)
    assert Path("data").read_text() == "True"


def test_ctrl_c_saves_when_it_has_ended_the_reader_too(write, summary):
    write("chatty.py", CHATTY)
    words = ["env=chatty.py:Chatty", "env.kwargs.interrupts=true", "env.num_envs=1", "run_dir=run"]
    words += ["agent.learn_step=4"]
    assert run_without_reader("-m", "rltool", "train", *TINY_RUN, *words) == 128 + signal.SIGINT
    assert (summary("run")["status"], summary("run")["timesteps"] > 0) == ("interrupted", True)
    assert list(Path("run/checkpoints").glob("step-*"))


def test_a_signal_saves_a_run_whose_reader_has_stalled(write, summary):
    write("chatty.py", CHATTY)
    command = [sys.executable, "-m", "rltool", "train", *TINY_RUN, "env=chatty.py:Flood"]
    reader, writer = os.pipe()
    process = subprocess.Popen([*command, "run_dir=run"], stdout=writer, stderr=writer)
    try:
        while process.poll() is None and select.select([], [writer], [], 0)[1]:
            time.sleep(0.05)
        process.terminate()
        assert process.wait(120) == 128 + signal.SIGTERM
    finally:
        process.kill()
        os.close(reader)
        os.close(writer)
    assert summary("run")["status"] == "interrupted"


@pytest.mark.slow
def test_a_sweeps_workers_and_eval_need_no_reader(write, summary):
    write("chatty.py", CHATTY)
    words = ["-m", "env=chatty.py:Chatty", "seed=0,1", "hydra.sweep.dir=runs"]
    words += ["hydra/launcher=joblib"]
    assert run_without_reader("-m", "rltool", "train", *TINY_RUN, *words) == 0
    assert summary("runs/seed-1")["status"] == "completed"
    assert run_without_reader("-m", "rltool", "eval", "checkpoint=runs/seed-1", "output=out") == 0
    assert "mean_return" in Path("out").read_text()
