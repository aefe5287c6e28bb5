"""A run keeps the user's files as they were imported, and tells when they have changed."""

import importlib
import json
import os
import shlex
import sys
from pathlib import Path

import gymnasium
import pytest

from rltool.cli import main
from rltool.envs import EnvSettings, make_env
from rltool.runs import RunDirectory, code
from rltool.runs.code import changed_files, code_hashes, code_versions, differing_files
from rltool.storage import locate, sources
from tests.resume.kit import summary_of

SHOP = """
import importlib

import gymnasium
import numpy as np

from shop_parts.prices import PRICE

importlib.import_module("shop_" + "computed")


class Shop(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.day = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        import shop_fees

        self.day += 1
        return np.zeros(1, np.float32), PRICE - shop_fees.FEE, False, self.day == 2, {}


if __name__ == "__main__":
    import shop_plots
"""
FILES = {
    "shop_env.py": SHOP,
    "shop_parts/__init__.py": "",
    "shop_parts/prices.py": "from .tax import TAX\n\nPRICE = 4 - TAX\n",
    "shop_parts/tax.py": "TAX = 1\n",
    "shop_computed.py": "",
    "shop_fees.py": "FEE = 1\n",
}
UNUSED = {"shop_plots.py": "", "shop_other.py": "class Other: ...\n"}
TRAIN = shlex.split(
    "train env=shop_env.py:Shop env.num_envs=2 backend=eager agent.learn_step=4 agent.epochs=1 "
    "trainer.timesteps=8 trainer.eval_episodes=1 trainer.eval_interval=0"
)


def as_in_a_new_process():
    for name, module in sys.modules.copy().items():
        if "shop_" in name or "shop_" in str(vars(module).get("__file__")):
            del sys.modules[name]
    importlib.invalidate_caches()


def edit(name, text):
    """Python's bytecode cache would overlook an edit within the same second."""
    later = Path(name).stat().st_mtime + 2
    Path(name).write_bytes(text.encode())
    os.utime(name, (later, later))


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "project" / "shop_parts").mkdir(parents=True)
    monkeypatch.chdir(folder.parent)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for name, text in (FILES | UNUSED).items():
        Path(name).write_text(text)
    yield folder.parent
    as_in_a_new_process()


def start(name="run"):
    """A run's folder, with no training."""
    locate(target := f"{Path('shop_env.py').absolute()}:Shop")
    with RunDirectory(name, {"env": {"id": target}}):
        return Path(name)


def copies_in(run, version=1):
    folder = Path(run, "saved_code", str(version))
    return {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*.py")}


@pytest.mark.parametrize("vectorization", ["sync", "async"])
def test_a_run_keeps_the_files_that_it_imported_and_no_others(vectorization):
    locate("shop_other.py:Other")  # as another job of a sweep would
    assert main([*TRAIN, f"env.vectorization={vectorization}", "run_dir=run"]) == 0
    assert copies_in("run") == FILES
    assert code_hashes("run").keys() == FILES.keys()


def test_a_file_that_only_the_workers_import_is_kept():
    with make_env(EnvSettings(id="shop_env.py:Shop", num_envs=2, vectorization="async")):
        assert copies_in(start()) == FILES
    assert "shop_fees" not in sys.modules


def test_a_run_without_own_code_has_no_record():
    with RunDirectory("run", {"env": {"id": "CartPole-v1"}, "note": "shop_env:Shop"}):
        assert not Path("run", "code.json").exists()


def test_the_copy_is_of_what_was_imported_and_not_of_a_later_edit():
    locate("shop_env.py:Shop")
    edit("shop_parts/tax.py", "TAX = 2\n")
    run = start()
    assert copies_in(run)["shop_parts/tax.py"] == "TAX = 1\n"
    assert changed_files(run) == []  # this process still runs the old one
    as_in_a_new_process()
    assert changed_files(run) == ["shop_parts/tax.py"]
    assert differing_files(code_hashes(run), code_hashes(start("new"))) == ["shop_parts/tax.py"]


def test_an_edit_before_rltool_could_look_is_not_taken_for_what_runs(monkeypatch, caplog):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    locate("shop_env.py:Shop")
    del sources._imported[str(Path("shop_parts/tax.py").absolute())]
    edit("shop_parts/tax.py", "TAX = 2\n")
    assert "shop_parts/tax.py" not in copies_in(run := start())
    assert "tax.py was edited after Python imported it" in caplog.text
    as_in_a_new_process()
    assert changed_files(run) == ["shop_parts/tax.py"]


def test_line_endings_and_a_move_are_no_change(project, monkeypatch):
    before = code_hashes(start())
    as_in_a_new_process()
    monkeypatch.chdir(project.rename(project.with_name("moved")))
    edit("shop_env.py", "\ufeff" + SHOP.replace("\n", "\r\n"))
    assert changed_files("run") == []
    assert code_hashes(start("again")) == before
    as_in_a_new_process()
    edit("shop_parts/tax.py", "TAX = 2\n")
    assert changed_files("run") == ["shop_parts/tax.py"]


def test_a_resumed_run_names_the_file_and_keeps_both_versions(capsys):
    assert main([*TRAIN, "run_dir=run"]) == 0
    old = code_hashes("run")
    as_in_a_new_process()
    edit("shop_fees.py", "FEE = 2\n")
    assert main(["train", "resume=run", "trainer.timesteps=16"]) == 0
    assert "shop_fees.py has changed since the run in run" in capsys.readouterr().err
    assert summary_of(Path("run"))["mean_return"] == 2 * (3 - 2)  # the file, and not the copy
    assert (copies_in("run"), copies_in("run", 2)) == (FILES, FILES | {"shop_fees.py": "FEE = 2\n"})
    assert changed_files("run") == []
    assert main([*TRAIN, "run_dir=new"]) == 0
    assert code_versions([old, code_hashes("run"), code_hashes("new"), old]) == [0, 1, 2, 0]


def test_a_version_that_a_resume_has_undone_does_not_count():
    config = {"env": {"id": "shop_env.py:Shop"}}
    start()
    as_in_a_new_process()
    edit("shop_parts/tax.py", "TAX = 2\n")
    locate("shop_env.py:Shop")
    with RunDirectory("run", config, resume=True) as run:
        run.rewind(0)
    assert code_hashes("run") == code_hashes(start("new"))


def test_objects_that_the_config_does_not_name_bring_their_files():
    with RunDirectory("run") as run:
        run.remember_code_of(gymnasium.wrappers.TimeLimit(locate("shop_env.py:Shop")(), 5))
    assert copies_in("run").keys() == FILES.keys() - {"shop_fees.py"}


def test_two_files_of_one_name_are_both_kept():
    targets = []
    for folder in ("early", "late"):
        Path(folder).mkdir()
        Path(folder, "shop_rule.py").write_text(f"def {folder}(): ...\n")
        locate(target := f"{folder}/shop_rule.py:{folder}")
        targets.append({"_target_": target})
    with RunDirectory("run", {"callbacks": targets}):
        assert copies_in("run").keys() == {"early/shop_rule.py", "late/shop_rule.py"}


@pytest.mark.parametrize("limit", [(sources, "MAX_FILE_BYTES"), (code, "MAX_COPIED_BYTES")])
def test_a_file_past_a_limit_has_a_hash_and_no_copy(limit, monkeypatch):
    monkeypatch.setattr(*limit, 100)
    assert "shop_env.py" not in copies_in(run := start())
    as_in_a_new_process()
    edit("shop_env.py", SHOP + "#")
    assert changed_files(run) == ["shop_env.py"]


def test_runs_without_a_record_differ_from_none_but_join_no_two_versions():
    assert code_versions([{}, {"a.py": "1"}, {"a.py": "2"}, {"a.py": "1", "b.py": "1"}]) == [
        *(0, 0, 1, 0)
    ]


@pytest.mark.parametrize("text", ["", "[]", json.dumps({"versions": [{"files": 1}]})])
def test_a_damaged_record_is_told_of_and_stops_nothing(text, caplog):
    (start() / "code.json").write_text(text)
    assert changed_files("run") == []
    assert "code.json is damaged" in caplog.text


def test_tags_and_a_note_make_no_other_run_and_can_be_changed(capsys):
    def labels():
        main(["runs", "run"])
        return capsys.readouterr().out.splitlines()[-1].split("return")[1].split()[:-1]

    assert main([*TRAIN, "run_dir=run", "tags=[a,1.10]", "note=wider, 1e3"]) == 0
    assert labels() == ["a,1.10", "wider,", "1e3"]
    assert main([*TRAIN, "run_dir=run", "resume=auto", "tags=b"]) == 0
    assert "finished already" in capsys.readouterr().out
    assert labels() == ["b", "wider,", "1e3"]
    assert main([*TRAIN, "run_dir=run", "resume=auto", "trainer.timesteps=16"]) == 0
    assert labels() == ["b", "wider,", "1e3"]
    assert main(["train", "resume=run", "tags=[]", "note=007"]) == 0
    assert labels() == ["-", "007"]


def test_new_tags_do_not_make_a_strangers_run_ones_own(tmp_path, monkeypatch, capsys):
    assert main([*TRAIN, "run_dir=run"]) == 0
    monkeypatch.setenv("RLTOOL_STATE_DIR", str(tmp_path / "another user"))
    assert main(["train", "resume=run", "trust=true", "tags=[theirs]"]) == 0
    assert main(["train", "resume=run"]) == 2
    assert "was not made by you" in capsys.readouterr().err


def test_a_run_in_a_folder_called_checkpoints_tells_of_an_edit(caplog):
    locate("shop_env.py:Shop")
    run = start("checkpoints/first")
    as_in_a_new_process()
    edit("shop_parts/tax.py", "TAX = 2\n")
    code.warn_of_changed_code(run)
    assert "shop_parts/tax.py has changed" in caplog.text
