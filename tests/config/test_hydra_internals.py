"""What rltool relies on in Hydra's private code. After an upgrade of Hydra, look here first."""

import ast
from pathlib import Path

import pytest
from hydra.core.override_parser.types import ValueType
from omegaconf import OmegaConf

import rltool.config
from rltool.config.catalog import Catalog
from rltool.config.composer import Composer
from rltool.config.hydra_internals import Loader, apply_override, with_value
from rltool.config.overrides import parse_override
from rltool.config.sources import CatalogSource


@pytest.fixture
def loader(packaged):
    Composer(Catalog())  # which has Hydra find its launchers
    return Loader(CatalogSource(Catalog()))


def parse(*arguments):
    return [parse_override(argument, sweeping=True) for argument in arguments]


def test_selecting_tells_the_files_in_order_with_their_parents_and_no_hydra_node(loader, packaged):
    packaged["model/wide"] = "defaults: [mlp]\nhidden: [9]"
    selected = loader.select("config", parse("model=wide"))
    assert [(each.config_path, each.parent) for each in selected.defaults] == [
        ("model/mlp", "model/wide"),
        ("model/wide", "config"),
        ("trainer/sequential", "config"),
        ("env/CartPole-v1", "config"),
        ("agent/ppo", "config"),
        ("config", None),
    ]


def test_selecting_tells_choices_deletions_and_settings_apart(loader):
    selected = loader.select("config", parse("agent=sac", "~preset", "++seed=1"))
    assert selected.overrides.override_choices == {"agent": "sac"}
    assert list(selected.overrides.deletions) == ["preset"]
    assert selected.overrides.known_choices["trainer"] == "sequential"
    assert [each.key_or_group for each in selected.config_overrides] == ["seed"]


def test_a_files_values_come_in_their_section_and_may_be_changed(loader):
    file = loader.select("config", parse("model=lstm")).defaults[0]
    del loader.values_of(file).model["_target_"]
    assert loader.values_of(file) == {"model": {"_target_": "rltool.models.LSTM"}}


def test_launchers_come_from_hydras_store(loader):
    assert "joblib" in loader.files.get_group_options("hydra/launcher")


def test_an_override_is_applied_in_place():
    config = OmegaConf.create({"agent": {"gamma": 0.5, "epochs": 2}})
    for override in parse("++model.hidden=[8]", "~agent.gamma"):
        apply_override(override, config)
    assert config == {"agent": {"epochs": 2}, "model": {"hidden": [8]}}


def test_a_sweep_becomes_one_value():
    one = with_value(parse("seed=1,2")[0], 2, value_type=ValueType.ELEMENT)
    assert (one.key_or_group, one.value(), one.is_sweep_override()) == ("seed", 2, False)


def private_names(file):
    """Those that the file imports, passes as keywords or reads, and does not define itself."""
    used, own = set(), set()
    for node in ast.walk(ast.parse(file.read_text())):
        match node:
            case ast.ImportFrom(module=str(name)) | ast.alias(name=name):
                used.update(name.split("."))
            case ast.keyword(arg=str(name)) | ast.Attribute(attr=name, ctx=ast.Load()):
                used.add(name)
            case ast.FunctionDef(name=name) | ast.Attribute(attr=name, value=ast.Name(id="self")):
                own.add(name)
    return {name for name in used - own if name.startswith("_") and not name.endswith("__")}


def test_no_other_module_uses_a_private_name():
    """lint-imports sees to it that only this package imports Hydra."""
    files = Path(rltool.config.__file__).parent.rglob("*.py")
    found = {file.name: names for file in files if (names := private_names(file))}
    assert found == {
        "hydra_internals.py": {
            "_internal",
            "_load_single_config",
            "_apply_overrides_to_config",
            "_value",
        }
    }
