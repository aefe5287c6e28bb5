import json
import multiprocessing
import os
import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rltool.errors import UsageError
from rltool.runs import RunDirectory
from rltool.storage.checkpoints import Checkpoint
from rltool.trainers import train


def events_in(folder):
    return EventAccumulator(str(folder)).Reload()


def metrics_in(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def contents_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_leaves_its_config_curves_checkpoints_and_summary(tmp_path):
    env = {"id": "tests.envs.fakes:Counter", "num_envs": 2}
    trainer = {"timesteps": 24, "eval_episodes": 1}
    config = {"env": env, "agent": {"learn_step": 6}, "trainer": trainer, "backend": "eager"}
    summary = train(config | {"run_dir": tmp_path})

    names = sorted(str(path.relative_to(tmp_path)) for path in contents_of(tmp_path))
    names = [re.sub(r"(tfevents).*", r"\1", name) for name in names if name != ".lock"]
    assert [name for name in names if "step-0000000012" not in name] == [
        "checkpoints/best.safetensors",
        "checkpoints/last.safetensors",
        "checkpoints/step-0000000024/agent-ppo.safetensors",
        "checkpoints/step-0000000024/env.pickle",
        "checkpoints/step-0000000024/state.safetensors",
        "code.json",
        "config.yaml",
        "events.out.tfevents",
        "metrics.jsonl",
        "provenance.json",
        "saved_code/1/tests/envs/fakes.py",
        "summary.json",
    ]
    assert json.loads((tmp_path / "summary.json").read_text()) == summary
    assert (summary["status"], summary["timesteps"], summary["mean_return"]) == ("completed", 24, 6)
    returns = [(line["timesteps"], line["episode/return"]) for line in metrics_in(tmp_path)]
    curve = [(point.step, point.value) for point in events_in(tmp_path).Scalars("episode/return")]
    assert returns == curve == [(12, 6), (24, 6)]
    saved = yaml.safe_load((tmp_path / "config.yaml").read_text())
    assert (saved["run_dir"], saved["agent"]["learn_step"], saved["seed"]) == (None, 6, 0)
    assert Checkpoint.open(tmp_path).description["env"] == saved["env"]


def test_curves_can_be_read_while_the_run_goes_on(tmp_path):
    with RunDirectory(tmp_path, {"note": "café"}) as run:
        run.log(10, {"loss": np.float32(0.5), "fit": float("nan")})
        assert metrics_in(tmp_path) == [{"timesteps": 10, "loss": 0.5, "fit": None}]
        events = events_in(tmp_path)
        assert [(point.step, point.value) for point in events.Scalars("loss")] == [(10, 0.5)]
        assert "note: café" in events.Tensors("config")[0].tensor_proto.string_val[0].decode()


@pytest.mark.parametrize(
    "name", ["config.yaml", "metrics.jsonl", "summary.json", "checkpoints/last.safetensors"]
)
def test_a_taken_folder_is_refused_and_left_as_it_is(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("precious")
    with pytest.raises(UsageError, match="holds another run"):
        RunDirectory(tmp_path, {})
    assert contents_of(tmp_path) == {tmp_path / name: b"precious"}


def test_of_two_runs_that_both_found_a_folder_free_one_gets_it(tmp_path, monkeypatch):
    monkeypatch.setattr(RunDirectory, "check_free", staticmethod(Path))
    with RunDirectory(tmp_path, {"seed": 1}), pytest.raises(UsageError, match="holds another run"):
        RunDirectory(tmp_path, {"seed": 2})
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["seed"] == 1


def test_an_unwritable_directory_is_named(tmp_path):
    def open_without_the_right():
        os.chdir(tmp_path)
        if os.geteuid() == 0:  # who may write anywhere
            os.setuid(65534)
        with pytest.raises(UsageError, match="Cannot write to run: Permission denied"):
            RunDirectory("run", resume=True)

    tmp_path.chmod(0o755)
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "config.yaml").touch()
    (tmp_path / "run").chmod(0o555)
    process = multiprocessing.get_context("fork").Process(target=open_without_the_right)
    process.start()
    process.join()
    assert process.exitcode == 0


def test_fresh_folders_are_apart_and_easy_to_type(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("time.strftime", lambda _: "now_")
    label = "ppo_ALE/Pong-v5,a=1"
    with RunDirectory(None, {}, label) as first, RunDirectory(None, {}, label) as second:
        assert first.path == Path("outputs/now_ppo_ALE-Pong-v5-a-1")
        assert second.path == Path("outputs/now_ppo_ALE-Pong-v5-a-1_2")


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("outputs", "run_dir must be a folder"),
        ("outputs/below", "Cannot write to outputs/below"),
        (None, "Cannot write to outputs"),
    ],
)
def test_a_file_in_the_way_is_named(tmp_path, monkeypatch, path, message):
    monkeypatch.chdir(tmp_path)
    Path("outputs").touch()
    with pytest.raises(UsageError, match=re.escape(message)):
        RunDirectory(path, {})


def test_a_config_that_yaml_cannot_hold_is_refused_and_leaves_the_folder_free(tmp_path):
    with pytest.raises(UsageError, match=r"cannot hold \w+Path\('data'\)"):
        RunDirectory(tmp_path, {"folder": Path("data")})
    with RunDirectory(tmp_path, {"folder": "data"}) as run:
        assert run.path == tmp_path
