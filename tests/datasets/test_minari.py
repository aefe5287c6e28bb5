"""Recording, and Minari's format in both directions."""

import json
import shutil
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest

import rltool
from rltool import UsageError
from rltool.agents import TD3, TD3BC
from rltool.rollouts import collect_rollouts
from tests.datasets.kit import Camera, Dial, Stall, arrays_of, recorded, serve, turn_up

COLLECTED = Path(__file__).with_name("collected")


@pytest.fixture
def collected(tmp_path):
    return shutil.copytree(COLLECTED / "hdf5-v0", tmp_path / "dial")


def edit_metadata(folder, change):
    file = folder / "data" / "metadata.json"
    facts = json.loads(file.read_text())
    change(facts)
    file.write_text(json.dumps(facts))


@pytest.mark.parametrize("name", ["hdf5-v0", "arrow-v0"])
def test_what_minaris_collector_wrote_is_read_by_its_id(name, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(COLLECTED))
    assert arrays_of(rltool.load_dataset(name)) == {
        "observation": [[[0], [1], [2], [3]] * 2],
        "action": [[-1], [0], [1], [0]] * 2,
        "reward": [10, 20, 30, 0] * 2,
        "terminated": [0, 0, 0, 0, 0, 0, 1, 0],
        "truncated": [0, 0, 1, 0, 0, 0, 0, 0],
        "valid": [1, 1, 1, 0] * 2,
        "mask": None,
    }


def test_minari_reads_a_recording_in_the_envs_units(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    made = rltool.record(turn_up, Dial, output=tmp_path / "dial-v0", episodes=2)
    dataset = minari.load_dataset("dial-v0")
    assert (made.returns, dataset.total_steps) == ([60, 60], 6)
    assert dataset.action_space == Dial.action_space
    for episode in dataset:
        assert episode.observations.tolist() == [[0], [1], [2], [3]]
        assert episode.actions.tolist() == [[10], [20], [30]]
        assert episode.truncations.tolist() == [False, False, True]
        assert not episode.terminations.any()


def test_images_come_back_to_the_bit(tmp_path):
    dataset = recorded(tmp_path / "film", "random", Camera, 1)
    pictures = np.stack([Camera.picture(time) for time in range(3)])
    np.testing.assert_array_equal(dataset.observation[0], pictures, strict=True)
    np.testing.assert_array_equal(
        minari.MinariDataset(tmp_path / "film" / "data")[0].observations, pictures
    )


@pytest.mark.parametrize("falls", [False, True])
def test_a_dataset_fills_a_memory_as_playing_its_episodes_does(falls, tmp_path):
    env, spaces = Dial(falls=falls), (Dial.observation_space, Dial.action_space)
    options = {"seed": 0, "preprocessor": "none", "backend": "eager"}
    player = TD3(*spaces, noise={"std": 0}, learning_starts=0, learn_step=6, **options)
    collect_rollouts(player, env)
    learner = TD3BC(*spaces, **options)
    learner.use_dataset(recorded(tmp_path / "data", player.policy, env, 2))
    is_step = learner.memory["valid"][:, 0]
    for name in ("observation", "action", "reward", "next_observation", "terminated", "truncated"):
        logged, played = learner.memory[name][is_step], player.memory[name][:6]
        np.testing.assert_allclose(logged, played, atol=1e-6, err_msg=name)


def test_noise_changes_the_actions_that_are_played_and_obeys_masks(tmp_path):
    still = recorded(tmp_path / "still", lambda _: np.float32([20]), Dial, 100, noise=0.2)
    actions = still.action[still.valid, 0]
    assert actions.std() == pytest.approx(0.2, rel=0.15)
    np.testing.assert_allclose(still.reward[still.valid], 20 + 10 * actions, rtol=1e-5)
    assert 0 < recorded(tmp_path / "stall", serve, Stall, 30, noise=0.3).returns.mean() < 3


def test_an_existing_folder_is_kept_and_a_failure_leaves_nothing(collected, tmp_path):
    with pytest.raises(UsageError, match="exists, and is kept"):
        rltool.record("random", Dial, output=collected)
    with pytest.raises(UsageError):
        rltool.record(lambda _: np.float32([np.nan]), Dial, output=tmp_path / "new")
    assert [*tmp_path.iterdir()] == [collected]


def test_the_makers_env_is_made_only_with_trust(collected, tmp_path, monkeypatch):
    (tmp_path / "maker.py").write_text(
        "from pathlib import Path\nfrom tests.datasets.kit import Dial\n"
        "Path(__file__).with_name('ran').touch()\n"
    )
    monkeypatch.syspath_prepend(tmp_path)

    def name_the_maker(facts):
        facts["env_spec"] = json.dumps(
            json.loads(facts["env_spec"]) | {"entry_point": "maker:Dial"}
        )

    edit_metadata(collected, name_the_maker)
    assert len(rltool.load_dataset(collected)) == 6
    edit_metadata(collected, lambda facts: facts.pop("action_space"))
    with pytest.raises(UsageError, match="trust=true"):
        rltool.load_dataset(collected)
    assert not (tmp_path / "ran").exists()
    assert len(rltool.load_dataset(collected, trust=True)) == 6


@pytest.mark.parametrize(
    ("env", "fact"),
    [
        (gymnasium.make("Pendulum-v1"), "has observations of"),
        (gymnasium.wrappers.RescaleAction(Dial(), np.float32(-1), np.float32(1)), "other units"),
    ],
)
def test_spaces_that_do_not_fit_the_env_are_named(collected, env, fact):
    with pytest.raises(UsageError, match=fact):
        rltool.load_dataset(collected, env)


def test_a_dataset_beyond_the_machine_is_refused_with_its_size(collected):
    edit_metadata(collected, lambda facts: facts.update(total_steps=10**12))
    with pytest.raises(UsageError, match=r"would take 16[.0]* TB"):
        rltool.load_dataset(collected)


def test_a_file_that_is_cut_short_is_called_damaged(collected):
    file = collected / "data" / "main_data.hdf5"
    file.write_bytes(file.read_bytes()[:2000])
    with pytest.raises(UsageError, match="dial is damaged"):
        rltool.load_dataset(collected)
