"""A user's files and arguments mean the same in every command, and their paths stay private."""

import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from rltool.runs.saved_config import SavedConfig
from rltool.storage import archives, locate, signed_config
from rltool.storage.checkpoints import Checkpoint
from rltool.storage.trust import sign, state_folder
from rltool.trainers import evaluate_checkpoint
from rltool.trainers import train as train_from_python

LAST = Path("run/checkpoints/last.safetensors")
PAYING = """
import mine

class Env(mine.Counter):
    def __init__(self):
        super().__init__(pay=float(PAY))
"""
TELLING = """
import gymnasium, mine

def tell(arguments):
    with open("told", "a") as file:
        print(repr(arguments), file=file)

class Env(mine.Counter):
    def __init__(self, data):
        super().__init__()
        tell(data)

class Wrapper(gymnasium.Wrapper):
    def __init__(self, env, data):
        super().__init__(env)
        tell(data)
"""
TYPED = "{pay:{0:1,1:5},s:'1e3',more:[{2:'007',0.5:'null'},1e3],$tensor:x}"
MEANT = {"pay": {0: 1, 1: 5}, "s": "1e3", "more": [{2: "007", 0.5: "null"}, 1000.0], "$tensor": "x"}


@pytest.fixture
def told(write):
    """The different arguments that the env has had since the last look."""
    write("telling.py", TELLING)

    def look():
        lines = set(Path("told").read_text().splitlines())
        Path("told").unlink()
        return lines

    return look


@pytest.fixture
def new_process(tmp_path):
    """Forgets the user's modules and folders, as the next command would have."""
    path = sys.path.copy()

    def forget():
        sys.path[:] = path
        for name, module in list(sys.modules.items()):
            own = getattr(module, "__dict__", {})
            if str(tmp_path) in str(own.get("__file__") or own.get("__path__")):
                del sys.modules[name]

    yield forget
    forget()


def mean_return(rltool, *arguments):
    result = rltool("eval", "episodes=1", "output=result.json", *arguments)
    assert result.status == 0, result.err
    return json.loads(Path("result.json").read_text())["mean_return"]


def test_arguments_keep_their_types_in_every_command(train, rltool, told):
    wrappers = f"env.wrappers=[{{_target_:telling.Wrapper,data:{TYPED}}}]"
    train("run_dir=run", "env=telling.py:Env", f"env.kwargs.data={TYPED}", wrappers)
    assert told() == {repr(MEANT)}
    for command in (
        ("train", "resume=run", "trainer.timesteps=32"),
        ("train", "config=run/config.yaml"),
        ("eval", f"checkpoint={shutil.copy(LAST, 'alone')}"),
    ):
        assert rltool(*command).status == 0
        assert told() == {repr(MEANT)}


def test_a_sweep_keeps_the_types_too(train, told):
    values = "env.kwargs.data={1:'1e3'},'2e3'"
    assert train("-m", "env=telling.py:Env", values, "hydra.sweep.dir=sweep").status == 0
    assert told() == {"{1: '1e3'}", "'2e3'"}


def test_a_tuple_given_in_python_is_one_in_evaluation(told):
    env = {"id": "telling.py:Env", "kwargs": {"data": [(1, 2)]}, "num_envs": 1}
    trainer = {"timesteps": 8, "eval_episodes": 1}
    train_from_python({"backend": "eager", "run_dir": "run", "env": env, "trainer": trainer})
    evaluate_checkpoint("run", episodes=1)
    assert told() == {"[(1, 2)]"}


def test_a_dotted_key_reaches_through_numbers_and_lists(train, rltool, told):
    data = "env.kwargs.data={pay:{0:1,1:5},sizes:[3,{4:5,6:7}]}"
    train("run_dir=run", "env=telling.py:Env", data, "env.kwargs.data.pay.0=2")
    assert told() == {"{'pay': {0: 2, 1: 5}, 'sizes': [3, {4: 5, 6: 7}]}"}
    changes = "env.kwargs.data.pay.1=7", "env.kwargs.data.pay.2=9", "env.kwargs.data.sizes[1].4=0"
    rltool("eval", "checkpoint=run", *changes)
    assert told() == {"{'pay': {0: 2, 1: 7, 2: 9}, 'sizes': [3, {4: 0, 6: 7}]}"}
    rltool("eval", "checkpoint=run", "env.kwargs.data.sizes.2=0").assert_refused("no item 2")


def test_a_released_run_gets_its_types_back_from_its_config(train, rltool, told):
    train("run_dir=run", "env=telling.py:Env", "env.kwargs.data={1:'1e3'}")
    told()
    # As the first release wrote them: keys as text in the checkpoint, and no quotes in the config.
    opened = Checkpoint.open(LAST)
    description = opened.description | {"working_directory": str(Path.cwd())}
    contents = {"description": description, "signature": sign(description), "state": opened.state}
    archives.write_archive(LAST, "checkpoint", contents)
    config = Path("run/config.yaml")
    text = config.read_text().rpartition("# signed")[0].replace("'1e3'", "1e3")
    config.write_text(signed_config.signed(text))

    rltool("eval", "checkpoint=run")
    rltool("train", "resume=run", "trainer.timesteps=32")
    assert told() == {"{1: '1e3'}"}
    config.write_text(text)  # edited by hand, where 1e3 is a number
    assert SavedConfig.open(config).values["env"]["kwargs"]["data"] == {1: 1000.0}


DRAWING = """
import random, numpy as np, torch
OWN = np.random.default_rng()
DRAWN = [np.random.rand(), random.random(), torch.rand(()).item(), OWN.random()]
PAY = sum(DRAWN)
"""


def test_data_drawn_at_import_is_that_of_seed_0_everywhere(
    train, rltool, write, summary, new_process
):
    write("drawing.py", DRAWING + PAYING)
    train("run_dir=run", "env=drawing.py:Env", "seed=5")
    first = sys.modules["drawing"]
    assert first.DRAWN[:3] == [
        np.random.RandomState(0).rand(),
        random.Random(0).random(),
        torch.rand((), generator=torch.Generator().manual_seed(0)).item(),
    ]
    new_process()
    assert mean_return(rltool, "checkpoint=run", "seed=7") == summary("run")["mean_return"]
    assert first.OWN.random() != sys.modules["drawing"].OWN.random()  # later draws stay random

    # A spawned worker has not imported torch before the file does.
    code = "from rltool.storage import locate; print(locate('drawing:DRAWN'))"
    worker = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert worker.stdout.strip() == str(first.DRAWN)


@pytest.mark.parametrize("is_regular", [True, False])
@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("game/env.py", "from game.rules import PAY"),
        ("game/env.py", "from .rules import PAY"),
        ("game/game.py", "from game.rules import PAY"),
        ("game/levels/env.py", "from ..rules import PAY"),
        ("game/env.py", "from rules import PAY"),
    ],
)
def test_a_file_imports_from_its_own_package(write, new_process, file, line, is_regular):
    write("src/game/rules.py", "PAY = 4")
    write(f"src/{file}", line)
    for folder in ("game", "game/levels") if is_regular else ():
        write(f"src/{folder}/__init__.py", "")
    assert locate(f"src/{file}:PAY") == 4


def test_a_package_that_an_installed_one_hides_is_named(rltool, write):
    write("json/env.py", "from .rules import PAY")
    rltool("check", "env=json/env.py:Env").assert_refused("as part of json", "no installed package")


def test_a_file_that_parses_arguments_gets_its_defaults(train, write, summary, monkeypatch):
    parsing = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--pay', default=2)\n"
    for name, words, paid in (("a", ["/bin/rltool", "train"], 6), ("b", ["own.py", "--pay=3"], 9)):
        write(f"{name}.py", f"{parsing}PAY = p.parse_args().pay{PAYING}")
        monkeypatch.setattr(sys, "argv", words)
        train(f"run_dir=run_{name}", f"env={name}.py:Env")
        assert (summary(f"run_{name}")["mean_return"], sys.argv) == (paid, words)


@pytest.mark.parametrize("name", ["script.py:Env", "script:Env"])
def test_a_file_that_exits_at_import_is_named(train, write, name):
    write("script.py", "import sys\nsys.exit(0)")
    train(f"env={name}").assert_refused("Importing ", "script", "sys.exit(0)", "__main__")


@pytest.fixture
def project(train, write, tmp_path_factory, new_process):
    """A run with code in the working directory, in a file elsewhere, and in a module."""
    outside = tmp_path_factory.mktemp("private") / "mine.py"
    shutil.copy("mine.py", outside)
    write("envs/paying.py", f"PAY = 2{PAYING}")
    own = "env=envs/paying.py:Env", f"model._target_={outside}:OwnNetwork"
    assert train("run_dir=run", *own, "env.wrappers=[mine.Bonus,mine.py:Bonus]").status == 0
    new_process()
    return Path.cwd()


def test_no_checkpoint_holds_a_folders_name(project):
    files = list(Path("run").rglob("*.safetensors"))
    assert {file.stem for file in files} == {"last", "best", "agent-ppo", "state"}
    for file in files:
        assert project.parent.name.encode() not in file.read_bytes()


@pytest.mark.parametrize("left", ["the note", "the config", "the config, and no key"])
def test_ones_own_run_still_opens_from_anywhere(
    project, rltool, summary, tmp_path_factory, monkeypatch, left
):
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    arguments = [f"checkpoint={project / 'run'}"]
    if left == "the note":
        arguments = [f"checkpoint={shutil.copy(project / LAST, 'alone')}"]
    elif left == "the config":
        shutil.copytree(state_folder(), "state", ignore=shutil.ignore_patterns("origins"))
        monkeypatch.setenv("RLTOOL_STATE_DIR", "state")
    else:
        monkeypatch.setenv("RLTOOL_STATE_DIR", "state")
        arguments.append("trust=true")
    assert mean_return(rltool, *arguments) == summary(project / "run")["mean_return"]
