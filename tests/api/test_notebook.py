"""Runs examples/shop.ipynb in a real kernel."""

import json
from pathlib import Path

import nbformat
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient

from rltool.cli import main

NOTEBOOK = Path(__file__).parents[2] / "examples" / "shop.ipynb"
# The stop button sends the kernel this signal.
AFTERWARDS = """
import os, signal

class StopButton(rltool.Callback):
    def after_learning(self, run):
        os.kill(os.getpid(), signal.SIGINT)

stopped = rltool.train(env=Shop(past), callbacks=[StopButton()], quiet=True)
assert stopped.summary["status"] == "interrupted"
profit = scores.loc["return"]
assert profit["policy"] > profit["rule"] > profit["random"], profit
print(run.path)
"""


def test_the_notebook_shows_progress_beats_its_rule_and_leaves_a_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):  # The user's own kernels and profiles stay out.
        monkeypatch.setenv(name, str(tmp_path / name))
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(AFTERWARDS))
    manager = AsyncKernelManager(ip="127.0.0.1")
    NotebookClient(notebook, km=manager, timeout=300).execute(cleanup_kc=True)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = [output.get("data", {}) for output in outputs]
    [bar] = [each["text/html"] for each in shown if "<progress" in each.get("text/html", "")]
    assert "30,000 / 30,000 steps" in bar and "waste" in bar
    assert any("image/png" in each for each in shown)

    run = Path(outputs[-1]["text"].strip())
    assert main(["eval", f"checkpoint={run}", "episodes=10", "output=result.json"]) == 0
    scored = [json.loads(file.read_text()) for file in (Path("result.json"), run / "summary.json")]
    assert scored[0]["returns"] == scored[1]["returns"]
