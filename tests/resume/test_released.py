"""Runs that a release stored load, act as they did, and resume as that release resumed them."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import rltool
from rltool.agents import A2C
from rltool.cli import main
from rltool.runs.code import changed_files
from rltool.runs.saved_config import SavedConfig
from rltool.storage.archives import FORMAT_VERSION
from rltool.trainers.setup.former_defaults import as_meant_for
from tests.extras import names_a_missing_env
from tests.resume.kit import summary_of
from tests.resume.released import store

STORED = Path(store.__file__).with_name("1")


@pytest.fixture(autouse=True)
def users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store.copy_users_files()


@pytest.fixture(params=[f"{x}/{name}" for x, names in store.NAMES.items() for name in names])
def run(request):
    stored = STORED.parent / request.param
    if names_a_missing_env(store.RUNS[stored.name]):
        pytest.skip("its env is not installed")
    return shutil.copytree(stored, Path(stored.name))


def test_a_run_of_the_current_format_is_stored():
    assert STORED.with_name(str(FORMAT_VERSION)).is_dir()


def expected_of(run):
    return json.loads((run / "expected.json").read_text())


def moved_data(run):
    return [] if store.has_env(run.name) else ["dataset=log.csv"]


def numbers(action):
    return np.hstack(list(action.values()) if isinstance(action, dict) else [action])


def test_it_gives_the_actions_that_it_gave(run):
    policy, expected = rltool.load_policy(run), expected_of(run)
    for observation, action in zip(expected["observations"], expected["actions"], strict=True):
        assert numbers(policy.sample(observation)) == pytest.approx(numbers(action), abs=1e-5)


def test_it_resumes_to_the_weights_that_the_release_reached(run):
    if np.__version__.startswith("1.") and any(run.rglob("env.pickle")):
        pytest.skip("NumPy 1 cannot read an env's state that NumPy 2 has pickled")
    more = store.budget(run.name, store.RESUMED_STEPS)
    assert main(["train", f"resume={run}", "trust=true", more, *moved_data(run)]) == 0
    assert summary_of(run)["timesteps"] == store.RESUMED_STEPS
    expected, found = expected_of(run)["resumed"], store.weight_sums(run)
    # The release kept the progress of AMP's PPO apart from AMP's own.
    expected = {name.replace("state/ppo/", "state/"): each for name, each in expected.items()}
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-3, abs=1e-5)


def test_it_is_evaluated_and_starts_a_new_run(run):
    if store.has_env(run.name):
        assert main(["eval", f"checkpoint={run}", "trust=true", "episodes=1"]) == 0
    assert main(["train", f"init_from={run}", "trust=true", "run_dir=next", *moved_data(run)]) == 0


def test_the_command_that_made_it_knows_it_as_finished(run, capsys):
    assert main([*store.command_of(run.name), "resume=auto"]) == 0
    assert "finished already" in capsys.readouterr().out


def test_an_atari_run_keeps_its_protocol(monkeypatch):
    atari = pytest.importorskip("rltool.envs.adapters.atari")
    presses, make = [], atari.AtariGames
    monkeypatch.setattr(
        atari, "AtariGames", lambda on, **rest: presses.append(on) or make(on, **rest)
    )
    run = shutil.copytree(STORED / "atari", Path("atari"))
    for command in (
        f"eval checkpoint={run} episodes=1 max_episode_steps=5",
        f"eval checkpoint={run} episodes=1 max_episode_steps=5 env=ALE/Breakout-v5",
        f"train init_from={run} run_dir=next",
        "eval checkpoint=next episodes=1 max_episode_steps=5",
        f"train resume={run} trainer.timesteps={store.RESUMED_STEPS}",
    ):
        assert main([*command.split(), "trust=true"]) == 0
    assert set(presses) == {False}
    assert main(["eval", f"checkpoint={run}", "episodes=1", "env.auto_fire=true"]) == 0
    assert presses[-1]


def test_a_study_goes_on(capsys):
    shutil.copytree(STORED / "study", "study")
    assert main([*store.STUDY.split(), "trials=2"]) == 0
    assert "2 trials, 1 of them done" in capsys.readouterr().out


@pytest.mark.parametrize("folder", ["seed-0", "under-another-name"])
def test_a_sweep_keeps_the_former_defaults_in_the_runs_that_it_has(folder):
    shutil.copytree(STORED / "ppo-lstm", Path("sweep", folder))
    command = [*store.command_of("ppo-lstm")[:-1], "-m", "seed=0,1", "hydra.sweep.dir=sweep"]
    assert main(command) == 0
    old, new = (SavedConfig.open(Path("sweep", name)).values for name in (folder, "seed-1"))
    assert len([*Path("sweep").glob("*/config.yaml")]) == 2
    assert old["scheduler"]["_target_"] == "rltool.schedulers.Constant"
    assert new["scheduler"]["_target_"] == "rltool.schedulers.Settling"


def test_a_setting_that_was_typed_is_not_taken_for_a_former_default(capsys):
    shutil.copytree(STORED / "ppo-lstm", "ppo-lstm")
    assert main([*store.command_of("ppo-lstm"), "resume=auto", "scheduler=settling"]) == 2
    assert "scheduler is rltool.schedulers.Constant there" in " ".join(
        capsys.readouterr().err.split()
    )


def test_a_stored_record_of_code_still_tells_an_edit_from_none():
    run = shutil.copytree(STORED.with_name("2") / "own-env", Path("own-env"))
    assert changed_files(run) == []
    Path("users_envs.py").write_text("edited")
    assert changed_files(run) == ["users_envs.py"]


def test_only_an_old_run_keeps_small_minibatches_in_a_large_rollout():
    words = ["train", "preset=none", "agent.learn_step=2000", "trainer.timesteps=8"]
    words += ["backend=eager", "trainer.eval_episodes=1", "trainer.stagger_copies=false"]
    former = ["agent.batch_size=64", "agent.entropy_weight=0", "agent.initial_log_std=0"]
    assert main([*words, *former, "scheduler=constant", "run_dir=old"]) == 0
    assert main([*words, "run_dir=old", "resume=auto"]) == 2
    saved = Path("old/config.yaml")
    saved.write_text(saved.read_text().replace("  stagger_copies: false\n", ""))
    assert main([*words, "run_dir=old", "resume=auto", "trainer.timesteps=16", "trust=true"]) == 0
    assert summary_of(Path("old"))["timesteps"] == 16
    assert SavedConfig.open(Path("old")).values["agent"]["batch_size"] == 64


class Patient(A2C):
    @dataclass(kw_only=True)
    class Settings(A2C.Settings):
        learning_rate: float = 1e-5


def test_a_subclass_keeps_its_own_default_among_the_former_ones():
    meant = as_meant_for({"trainer": {}}, {"agent": {"_target_": Patient}})
    assert meant["agent"] == {"_target_": Patient, "gae_lambda": 1.0, "normalize_advantages": False}
