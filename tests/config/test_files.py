from pathlib import Path

import pytest

from rltool.config.catalog import PACKAGED, Catalog
from rltool.config.jobs import compose_job
from rltool.errors import UsageError
from tests.extras import names_a_missing_env

EXPERIMENT = """\
# @package _global_
defaults:
  - override /env: Acrobot-v1
agent:
  learning_rate: 5e-4
"""
SAME_EXPERIMENT = {
    "as Hydra has it": EXPERIMENT,
    "saved on Windows": "\ufeff" + EXPERIMENT.replace("\n", "\r\n"),
    "no package line": EXPERIMENT.partition("\n")[2],
    "no override": EXPERIMENT.replace("override /", ""),
    "other letter case": EXPERIMENT.replace("Acrobot", "acrobot"),
    "empty heading": EXPERIMENT + "model:\n",
    "as a command line": "env: Acrobot-v1\nagent.learning_rate: 0.0005",
}


@pytest.mark.parametrize("text", SAME_EXPERIMENT.values(), ids=SAME_EXPERIMENT)
def test_an_experiment_may_be_written_in_several_ways(compose, own, text):
    own["experiment/mine"] = text
    typed = compose("env=Acrobot-v1", "agent.learning_rate=5e-4")
    assert compose("experiment=mine").config == typed.config


def test_an_experiment_can_build_on_another(compose, own):
    own["experiment/base"] = "{env: Acrobot-v1, seed: 1, agent.gamma: 0.5}"
    own["experiment/mine"] = "{defaults: [base], seed: 2}"
    config = compose("experiment=mine").config
    assert (config["env"]["id"], config["agent"]["gamma"], config["seed"]) == ("Acrobot-v1", 0.5, 2)


def test_a_printed_config_works_as_an_experiment(compose, packaged, own):
    packaged["preset/ppo/Pendulum-v1"] = "{scheduler: linear, scheduler.final_factor: 0.5}"
    job = compose("env=Pendulum-v1", "scheduler=kl_adaptive", "model.hidden=[5]", "seed=3")
    own["experiment/again"] = job.as_yaml()
    assert compose("experiment=again").config == job.config


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"agent:\n\tgamma: 0.5", "line 2: YAML allows spaces here, but no tab"),
        (b"seed: 1\nmodel: {hidden: [1\n", "line 2"),
        (b"seed: 1\nseed: 2", "line 2: the key seed is there twice"),
        ("threads: 1\nseed:\N{NO-BREAK SPACE}2".encode(), "line 2: replace the no-break space"),
        ("seed: 1".encode("utf-16"), "not UTF-8"),
        (b"- seed", "must hold `key: value` lines"),
        (b"# nothing yet", "is empty"),
        (b"defaults: base", "must be a list"),
        (b"scheduler: cosin", "Did you mean cosine"),
        (b"defaults: [override /scheduler: cosin]", "Did you mean cosine"),
        (b"noise:", "noise: none"),
    ],
)
def test_a_faulty_file_is_named_with_the_cause(compose, own, content, cause):
    file = own.path / "experiment/mine.yml"
    file.write_bytes(content)
    with pytest.raises(UsageError) as refusal:
        compose("experiment=mine")
    assert str(file) in str(refusal.value)
    assert cause in str(refusal.value)


def test_an_env_file_without_an_id_is_about_the_env_of_its_name(compose, own):
    own["env/MountainCar-v0"] = "num_envs: 3"
    env = compose("env=MountainCar-v0").config["env"]
    assert (env["id"], env["num_envs"]) == ("MountainCar-v0", 3)


def test_a_config_yaml_that_would_hide_the_groups_is_refused(compose, own):
    own["config"] = "seed: 1"
    with pytest.raises(UsageError, match=r"move it to experiment/NAME\.yaml"):
        compose()


def test_a_config_folder_that_is_missing_or_unused_is_refused():
    with pytest.raises(UsageError, match="no folder flat"):
        Catalog(["flat"])
    Path("flat").mkdir()
    Path("flat/ppo.yaml").touch()
    with pytest.raises(UsageError, match="subfolder named for its group"):
        Catalog(["flat"])


@pytest.mark.parametrize("name", Catalog().options("experiment"))
def test_every_packaged_experiment_composes(name):
    game = ["env=ALE/Tennis-v5"] if name == "atari-quick" else []
    assert compose_job([f"experiment={name}", *game]).experiment == name


@pytest.mark.parametrize("name", Catalog().options("preset"))
def test_every_packaged_preset_loads_by_itself(name):
    agent, _, env = name.partition("/")
    if names_a_missing_env(env):
        pytest.skip(f"{env} is not installed")
    examples = PACKAGED.parent / "examples"
    env = {
        "ALE": "ALE/Tennis-v5",
        "isaaclab": "isaaclab/Isaac-Ant",
        "MinAtar": "MinAtar/Freeway-v0",
        "HiddenVelocity": f"{examples}/hidden_velocity.py:HiddenVelocity",
        "Skater": f"{examples}/amp_circle.py:Skater",
    }.get(env, env)
    assert compose_job([f"agent={agent}", f"env={env}"]).preset == name


def test_a_date_stays_text(compose, own):
    own["experiment/dated"] = "run_dir: 2024-01-31"
    assert compose("experiment=dated").config["run_dir"] == "2024-01-31"
