"""`critic_model` as a section of the config and the command line."""

from pathlib import Path

import pytest

from rltool.cli import main
from rltool.cli.candidates import candidates
from rltool.errors import UsageError
from rltool.experiments.tuning.plan import plan_search

SAC = ("agent=sac", "env=Pendulum-v1")
PRESET = "preset/sac/Pendulum-v1"
MLP = "rltool.models.MLP"


def critic(job):
    section = job.config["critic_model"]
    return section and (section["_target_"], section["hidden"])


def test_it_is_null_unless_given_and_leaves_the_policys_model_alone(compose):
    assert critic(compose(*SAC)) is None
    job = compose(*SAC, "model.hidden=[4]", "model.activation=elu", "critic_model.hidden=[8]")
    assert critic(job) == (MLP, [8])
    assert job.config["critic_model"]["activation"] == "elu"
    assert job.config["model"]["hidden"] == [4]


@pytest.mark.parametrize("header", ["", "# @package model\n"])
def test_it_takes_the_files_of_model(compose, own, header):
    own["model/wide"] = f"{header}defaults: [mlp]\nhidden: [99]"
    job = compose(*SAC, "critic_model=wide")
    assert critic(job) == (MLP, [99])
    assert job.config["model"] == compose(*SAC).config["model"]


def test_a_model_file_that_writes_elsewhere_is_refused(compose, own):
    own["model/wide"] = "# @package _global_\nmodel: {hidden: [99]}"
    with pytest.raises(UsageError, match=r"critic_model/wide\.yaml"):
        compose(*SAC, "critic_model=wide")
    own["critic_model/wide"] = "hidden: [99]"
    assert critic(compose(*SAC, "critic_model=wide")) == (MLP, [99])


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ([], (MLP, [7])),
        (["critic_model=mlp"], (MLP, [7])),
        (["model=mlp"], (MLP, [7])),
        (["critic_model.hidden=[8]"], (MLP, [8])),
        (["model._target_=my.py:Other"], None),
        (["critic_model=none"], None),
        (["critic_model=null"], None),
        (["~critic_model"], None),
        (["experiment=alike"], None),
        (["experiment=alike", "critic_model=wide"], (MLP, [99])),
    ],
)
def test_a_presets_critic_lasts_until_it_is_outvoted(compose, packaged, own, typed, expected):
    packaged[PRESET] = "critic_model.hidden: [7]"
    Path("my.py").write_text("from rltool.models import MLP\nclass Other(MLP): ...")
    own["experiment/alike"] = "critic_model: null"
    own["model/wide"] = "defaults: [mlp]\nhidden: [99]"
    assert critic(compose(*SAC, *typed)) == expected


def test_a_config_yaml_written_without_the_group_still_takes_it(compose, packaged, own):
    text = (packaged.path / "config.yaml").read_text()
    own["config"] = text.replace("  - critic_model: null\n", "")
    assert critic(compose(*SAC, "critic_model=mlp", "critic_model.hidden=[8]")) == (MLP, [8])


def test_each_of_several_agents_has_its_own(compose):
    several = ("env=Pendulum-v1", "agents={sac:{},td3:{}}")
    agents = compose(*several, "agents.sac.critic_model.hidden=[8]").config["agents"]
    assert (agents["sac"]["critic_model"]["hidden"], agents["td3"]["critic_model"]) == ([8], None)
    with pytest.raises(UsageError, match=r"agents\.sac\.critic_model"):
        compose(*several, "critic_model.hidden=[8]")


def test_a_misspelt_setting_gets_the_nearest(compose):
    with pytest.raises(UsageError, match=r"critic_model\.hiden\. Did you mean hidden"):
        compose(*SAC, "critic_model.hiden=[8]")


def test_it_can_be_searched():
    plan = plan_search([*SAC, "search.critic_model.hidden=[[8],[16]]"])
    assert plan.config_with({"critic_model.hidden": "[16]"})["critic_model"]["hidden"] == [16]


def test_the_shell_completes_it():
    assert "critic_model=lstm" in candidates(["train"], "critic_model=")
    assert candidates(["train", "agent=sac"], "critic_model.hid") == ["critic_model.hidden="]


def test_a_run_shows_it_and_keeps_it(compose, capsys):
    tiny = ["backend=eager", "env.max_episode_steps=5", "trainer.timesteps=10", "run_dir=run"]
    assert main(["train", *SAC, *tiny, "critic_model.hidden=[13]"]) == 0
    assert "hidden=[13]" in capsys.readouterr().out
    for source in ("resume=run", "init_from=run", f"config={Path('run/config.yaml')}"):
        assert critic(compose(source)) == (MLP, [13])
    assert critic(compose("init_from=run", "critic_model=none")) is None
    assert critic(compose("init_from=run", "agent=td3")) is None
    assert main(["train", "resume=run", "critic_model=none", "trainer.timesteps=20"]) == 2
    assert "has other settings: critic_model" in capsys.readouterr().err
