"""What a config's `env` may hold, and how it reaches each env that a run makes."""

import re

import numpy as np
import pytest

from rltool.cli import main
from rltool.errors import UsageError
from rltool.trainers import complete_config, train
from tests.envs.fakes import Counter
from tests.resume.kit import tiny

HERE = "tests.trainers.test_env_settings"


class Data(Counter):
    given = None

    def __init__(self, table=None):
        super().__init__()
        Data.given = table


def test_the_env_that_shows_its_spaces_gets_its_arguments_as_they_are():
    for table in ({0: 1, 1: "1e3"}, {"0": 1, "1": "1e3"}, (1, 2)):
        complete_config({"env": {"id": f"{HERE}:Data", "kwargs": {"table": table}}})
        assert Data.given == table


def test_an_object_among_the_arguments_is_named_with_a_way_out(tmp_path, monkeypatch):
    def config(table):
        return tiny("run", env={"id": f"{HERE}:Data", "kwargs": {"table": table}})

    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=r"env\.kwargs\.table\[1\]\.rows is of type generator"):
        train(config([0, {"rows": (row for row in ())}]))
    with pytest.raises(UsageError, match=r"env\.kwargs\.table is of type ndarray") as refusal:
        train(config(np.arange(3)))
    advised = {"_target_": "numpy.load", "file": "table.npy"}
    assert str(advised).replace("'", '"') in str(refusal.value)
    np.save("table.npy", np.arange(3))
    train(config(advised))
    assert Data.given.tolist() == [0, 1, 2]


def test_an_object_among_a_wrappers_arguments_is_named():
    wrapper = {"_target_": "TransformReward", "func": abs}
    with pytest.raises(UsageError, match=r"env\.wrappers\[0\]\.func is of type"):
        complete_config({"env": {"wrappers": [wrapper]}})


@pytest.mark.parametrize("given", [Data, Data()], ids=["class", "object"])
def test_code_as_the_id_is_told_its_name(given):
    with pytest.raises(UsageError, match=f'env.id must be text(?s:.*)Give "{HERE}:Data"'):
        complete_config({"env": {"id": given}})


def test_export_lists_the_normalizers_in_an_envs_own_code(tmp_path, capsys, monkeypatch):
    env = {"id": "tests.envs.test_as_written:normalized", "wrappers": ["FlattenObservation"]}
    train(tiny(tmp_path, env=env, trainer={"timesteps": 20}))
    monkeypatch.delattr("tests.envs.test_as_written.normalized")  # export makes no env
    assert main(["export", f"checkpoint={tmp_path}", f"output={tmp_path}/policy.pt2"]) == 0
    listed = r"wrappers\s+NormalizeObservation, NormalizeReward,\s+gymnasium.wrappers.Flatten"
    assert re.search(listed, capsys.readouterr().out)


def test_tuples_among_the_arguments_are_tuples_again_on_resume(tmp_path):
    table = {"walls": [(0, 1), [2, (3,)]], 7: ((4, 5), [6])}
    env = {"id": f"{HERE}:Data", "kwargs": {"table": table}}
    train(tiny(tmp_path, env=env, trainer={"timesteps": 20}))
    train({"resume": str(tmp_path), "trainer": {"timesteps": 40}})
    assert Data.given == table
    assert main(["train", f"resume={tmp_path}", "trainer.timesteps=60"]) == 0
    assert Data.given == table
