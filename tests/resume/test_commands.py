"""resume=, init_from= and config=, on good, damaged and foreign run directories."""

import hashlib
import json
import pickle
import shutil
import sys
from pathlib import Path

import pytest
import torch
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rltool
from rltool.cli import main
from rltool.errors import UsageError
from rltool.storage import archives
from rltool.storage.checkpoints import Checkpoint, write_checkpoint
from rltool.trainers import train
from tests.resume.kit import (
    HERE,
    assert_same_run,
    curves_of,
    cut_short,
    steps_in,
    summary_of,
    tiny,
    words,
)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    train(tiny(folder := tmp_path_factory.mktemp("whole"), trainer={"keep_checkpoints": 3}))
    return folder


@pytest.fixture
def run(whole, tmp_path, monkeypatch):
    """The finished run, under the name `run` in the working directory."""
    monkeypatch.setattr(sys, "path", [*sys.path])  # files written here must not outlast the test
    monkeypatch.chdir(tmp_path)
    return Path(shutil.copytree(whole, "run"))


@pytest.fixture
def cut(whole, run):
    return cut_short(whole, Path("cut"), kept=2)


@pytest.fixture
def command(capfd):
    def run(*arguments):
        capfd.readouterr()
        return main(["train", *arguments]), "".join(capfd.readouterr())

    return run


@pytest.fixture
def become_someone_else(tmp_path, monkeypatch):
    return lambda: monkeypatch.setenv("RLTOOL_STATE_DIR", str(tmp_path / "other"))


def contents_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def config_of(folder):
    return yaml.safe_load(Path(folder, "config.yaml").read_text())


def test_a_finished_run_is_left_alone_or_extended(run, command):
    before, curves = contents_of(run), curves_of(run)
    status, output = command("resume=run")
    assert (status, "finished already" in output, contents_of(run)) == (0, True, before)
    assert command("resume=run", "trainer.timesteps=2e2", "trainer.keep_checkpoints=1")[0] == 0
    assert summary_of(run)["timesteps"] == config_of(run)["trainer"]["timesteps"] == 200
    assert curves_of(run)[: len(curves)] == curves
    assert [each.name for each in steps_in(run)] == ["step-0000000200"]
    assert Checkpoint.open(steps_in(run)[0]).description["timesteps"] == 200


def test_a_run_records_each_start_and_its_final_scores(cut):
    summary = train({"resume": cut})
    record = json.loads((cut / "provenance.json").read_text())
    assert record["versions"]["rltool"] == rltool.__version__
    assert [each["timesteps"] for each in record["resumes"]] == [80]
    (final,) = EventAccumulator(str(cut)).Reload().Scalars("final/mean_return")
    assert final.value == summary["mean_return"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("resume=cut agent.gamma=0.5", "agent.gamma is 0.99 there, not 0.5"),
        ("resume=cut agent=dqn", "agent is rltool.agents.PPO there"),
        ("resume=cut env=Acrobot-v1", "env.id is CartPole-v1 there"),
        ("resume=auto run_dir=cut", "has other settings"),
        ("resume=cut trainer.timesteps=50", "past trainer.timesteps=50 already"),
        ("resume=run trainer.eval_episodes=3", "cannot apply: trainer.eval_episodes"),
        ("resume=cut run_dir=other", "leave run_dir out"),
        ("resume=cut ~model.hidden", "Leave out config= and any ~"),
        ("resume=auto", "Add run_dir="),
        ("resume=nowhere", "There is no run in nowhere"),
        ("trust=true", "is for resume=, init_from= and dataset="),
        ("init_from=run env=Acrobot-v1", "does not fit this PPO"),
        ("init_from=nowhere", "nowhere does not exist"),
    ],
)
def test_what_cannot_apply_is_refused_by_name(arguments, message, cut, command):
    before = contents_of(Path())
    status, output = command(*arguments.split())
    assert (status, contents_of(Path())) == (2, before)
    assert message in output


def test_the_first_command_line_may_be_repeated_beside_resume(cut, whole, command):
    assert command(*words("null", "agent=ppo", "env=cartpole-v1", "resume=cut")[1:])[0] == 0
    assert_same_run(cut, whole)


@pytest.mark.parametrize("name", ["state.safetensors", "agent-ppo.safetensors", "env.pickle"])
@pytest.mark.parametrize("harm", ["cut", "altered", "lost"])
def test_a_damaged_checkpoint_is_named_and_the_one_before_serves(name, harm, cut, whole, caplog):
    data = (file := steps_in(cut)[-1] / name).read_bytes()
    file.write_bytes(data[:-1] if harm == "cut" else data[:-1] + bytes([data[-1] ^ 1]))
    if harm == "lost":
        file.unlink()
    with (cut / "metrics.jsonl").open("a") as metrics:
        metrics.write('{"timesteps": 1')
    train({"resume": cut})
    assert str(file) in caplog.text and "Falling back" in caplog.text
    assert_same_run(cut, whole)


def test_trained_weights_are_never_dropped_for_a_fresh_start(cut):
    for folder in steps_in(cut):
        (folder / "state.safetensors").write_bytes(b"")
    with pytest.raises(UsageError, match="no checkpoint before it"):
        train({"resume": cut})
    for folder in steps_in(cut):
        shutil.rmtree(folder)
    with pytest.raises(UsageError, match="init_from= starts a new run"):
        train({"resume": cut})


def test_a_newer_format_is_not_passed_over(cut, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(archives, "FORMAT_VERSION", archives.FORMAT_VERSION + 1)
        archives.write_archive(steps_in(cut)[-1] / "state.safetensors", "state", {})
    with pytest.raises(UsageError, match="Upgrade rltool"):
        train({"resume": cut})


@pytest.mark.parametrize("source", ["run", "run/best", "run/checkpoints/last.safetensors"])
def test_init_from_takes_weights_scalers_and_settings(source, run, command):
    frozen = ["agent.learning_rate=1e-30", "trainer.timesteps=20", f"env={HERE}:Locked"]
    frozen.append("env.num_envs=2")
    assert command(f"init_from={source}", *frozen, "run_dir=new")[0] == 0
    old, new = (Checkpoint.open(each).state["policy"] for each in (source, "new"))
    assert new["encoder.scaler.count"] > old["encoder.scaler.count"] > 20
    networks = [{k: v for k, v in each.items() if "network" in k} for each in (old, new)]
    torch.testing.assert_close(*networks)
    assert summary_of("new")["timesteps"] == 20
    shutil.rmtree(run)
    assert command("resume=new", "trainer.timesteps=40")[0] == 0


def test_a_saved_config_runs_again(run, command, become_someone_else):
    become_someone_else()
    assert command("config=run/config.yaml", "run_dir=again")[0] == 0
    assert_same_run(Path("again"), run)
    assert command("config=run/config.yaml", "model=gru", "seed=1", "run_dir=other")[0] == 0
    saved, other = config_of(run), config_of("other")
    assert {key for key in saved if saved[key] != other[key]} == {"model", "seed"}


def test_a_component_that_is_turned_off_drops_its_saved_settings(run, command):
    Path("td3.yaml").write_text(command("agent=td3", "env=Pendulum-v1", "--cfg", "job")[1])
    direct = command("agent=td3", "env=Pendulum-v1", "noise=none", "--cfg", "job")[1]
    layered = command("config=td3.yaml", "noise=none", "--cfg", "job")[1]
    assert yaml.safe_load(layered) == yaml.safe_load(direct)


def test_someone_elses_run_resumes_only_with_trust(cut, whole, command, become_someone_else):
    become_someone_else()
    for arguments in (["resume=cut"], words("cut", "resume=auto")[1:]):
        status, output = command(*arguments)
        assert (status, "trust=true" in output) == (2, True)
    assert command("resume=cut", "trust=true")[0] == 0
    assert_same_run(cut, whole)
    assert config_of(cut)["trust"] is False


def test_an_edited_config_runs_none_of_the_code_that_it_names(cut, command):
    Path("theirs.py").write_text("open('trace', 'w').close()")
    text = (cut / "config.yaml").read_text()
    (cut / "config.yaml").write_text(text.replace("CartPole-v1", "theirs.py:Env"))
    assert command("resume=cut")[0] == 2
    status, output = command(*words("new", "init_from=cut")[1:])
    assert (status, "only its weights are taken" in output) == (0, True)
    assert not Path("trace").exists()


class Trace:
    def __reduce__(self):
        return Path.touch, (Path("trace"),)


def test_a_pickle_with_a_fitting_checksum_is_still_not_opened(cut):
    folder, data = steps_in(cut)[-1], pickle.dumps(Trace())
    (folder / "env.pickle").write_bytes(data)
    contents = archives.read_archive(folder / "state.safetensors", "state")
    contents["env"]["digest"]["env_sha256"] = hashlib.sha256(data).hexdigest()
    archives.write_archive(folder / "state.safetensors", "state", contents)
    with pytest.raises(UsageError, match=r"env\.pickle was not made by you"):
        train({"resume": cut})
    assert not Path("trace").exists()


@pytest.mark.parametrize(
    ("part", "change", "limit"),
    [
        ("model", {"hidden": [5000, 5000]}, "more than 16,777,216 numbers"),
        ("model", {"hidden": [10**6, 10**6]}, "more than this machine"),
        ("model", {"hidden": [1] * 10**4}, "more than 16,777,216 numbers"),
        ("actions", {"high": 10**12}, "the limit is 16,777,216"),
        ("observations", {"shape": [10**6, 10**6]}, "more than 16,777,216 numbers"),
    ],
    ids=["wide", "too wide for anybody", "deep", "actions", "space"],
)
def test_a_declared_size_past_the_limit_is_refused(part, change, limit, run, become_someone_else):
    checkpoint = Checkpoint.open(run)
    checkpoint.description["policy"][part] |= change
    write_checkpoint(Path("huge"), checkpoint.description, checkpoint.state)
    become_someone_else()
    with pytest.raises(UsageError, match=limit):
        rltool.load_policy("huge")


@pytest.mark.parametrize("arguments", ["config=c/experiment/x.yml", "-cd c experiment=x"])
def test_yaml_as_people_save_it(arguments, run, command):
    def compose(text):
        (file := Path("c/experiment/x.yml")).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode())
        return command(*arguments.split(), "--cfg", "job")

    lines = [
        "agent:",
        "  learning_rate: 3e-4",
        "trainer:",
        "  timesteps: 1_000_000",
        "  headless: yes",
    ]
    config = yaml.safe_load(compose("\ufeff" + "\r\n".join(lines))[1])
    assert config["agent"]["learning_rate"] == 0.0003
    assert (config["trainer"]["timesteps"], config["trainer"]["headless"]) == (10**6, True)
    assert "line 2" in compose("agent:\n\tgamma: 1")[1]
    assert "line 2" in compose("seed: 1\nseed: 2")[1]
    bomb = (f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]" for n in range(20))
    assert "expands to more than" in compose("\n".join(["a0: &a0 x", *bomb]))[1]
