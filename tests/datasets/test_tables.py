"""Tables, as rltool writes them and as people save them."""

import io
import random

import gymnasium
import numpy as np
import pandas as pd
import pytest

import rltool
from rltool import UsageError
from tests.datasets.kit import Dial, Stall, arrays_of, serve

CLEAN = """\
episode,step,observation[0],action[0],reward,terminated,truncated,next_observation[0]
0,0,0,10,1.5,False,False,1
0,1,1,20,2.5,False,True,2
1,0,5,30,3.5,False,False,6
1,1,6,15,4.5,True,False,7
"""
EXPECTED = {
    "observation": [[[0], [1], [2], [5], [6], [7]]],
    "action": [[-1], [0], [0], [1], [-0.5], [0]],
    "reward": [1.5, 2.5, 0, 3.5, 4.5, 0],
    "terminated": [0, 0, 0, 0, 1, 0],
    "truncated": [0, 1, 0, 0, 0, 0],
    "valid": [1, 1, 0, 1, 1, 0],
    "mask": None,
}
HEADER, *ROWS = CLEAN.splitlines(keepends=True)


@pytest.fixture
def load(tmp_path):
    def load_text(text, env=Dial(), name="steps.csv", encoding="utf-8", **settings):  # noqa: B008
        (tmp_path / name).write_bytes(text.encode(encoding))
        return rltool.load_dataset(tmp_path / name, env, **settings)

    return load_text


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "capitals": HEADER.upper() + "".join(ROWS),
    "spaces": CLEAN.replace(",", ", "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n", 2) + ",,,,,,,\n",
    "a title": "Steps of March,,,,,,,\n,,,,,,,\n" + CLEAN,
    "flags of a spreadsheet": CLEAN.replace("True", "TRUE").replace("False", "FALSE"),
    "flags as digits": CLEAN.replace("True", "1").replace("False", "0"),
    "any order": HEADER + "".join(ROWS[index] for index in (3, 0, 2, 1)),
    "an index and a remark": "".join(f",{x[:-1]},#a\n" for x in (HEADER, *ROWS)),
    "no index on a lone number": CLEAN.replace("[0]", ""),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_same_data(load, form):
    assert arrays_of(load(SAVED[form])) == EXPECTED


def test_decimal_commas_are_asked_for_and_then_read(load):
    text = CLEAN.replace(",", ";").replace(".", ",")
    with pytest.raises(UsageError, match=r"row 1 .*column reward has '1,5'.*dataset.decimal=comma"):
        load(text)
    assert arrays_of(load(text, decimal="comma")) == EXPECTED
    with pytest.raises(UsageError, match=r"column reward has '1\.500'"):
        load(text.replace("1,5", "1.500"), decimal="comma")


def test_parquet_and_a_name_that_looks_like_a_pattern(load, tmp_path):
    pd.read_csv(io.StringIO(CLEAN)).to_parquet(tmp_path / "steps.parquet")
    assert arrays_of(rltool.load_dataset(tmp_path / "steps.parquet", Dial())) == EXPECTED
    load(CLEAN.replace("1.5", "9"), name="it's 1.csv")
    assert arrays_of(load(CLEAN, name="it's [1].csv")) == EXPECTED


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "2.5",
            "",
            r"row 2 under the header \(episode 0, step 1\), the column reward has no value",
        ),
        ("2.5", "n/a", "row 2 .* reward has 'n/a', which is no number"),
        ("2.5", "inf", "row 2 .* reward has inf, which is no finite"),
        (",30,", ",31,", r"row 3 .* action\[0\] has 31, outside the space, which has 10 to 30"),
        ("4.5,True", "4.5,2", "row 4 .* terminated has 2, and a flag is"),
        ("4.5,True", "4.5,", "row 4 .* terminated has no value"),
        ("1,1,6", "1,0,6", "row 4 .* step has 0, which this episode has twice"),
        ("1,1,6", ",1,6", "row 4 .* episode has no value"),
        (",action[0]", ",order", r"no column action\[0\]. Name yours with dataset.columns.action"),
        ("2.5", "2,5", "equally many cells"),
        ("truncated", "reward", "has 2 columns reward"),
        ("truncated", "action[1]", r"column action\[1\].* do not fit"),
    ],
)
def test_a_bad_cell_is_named_with_its_row_and_column(load, old, new, message):
    with pytest.raises(UsageError, match=message):
        load(CLEAN.replace(old, new))


def test_another_encoding_is_named(load):
    with pytest.raises(UsageError, match="must be UTF-8"):
        load(SAVED["an index and a remark"].replace("#a", "é"), encoding="cp1252")


LOG = """\
Week,Day,Level,Order,Profit
march,1,4,2,7
april,1,9,1,5
march,2,3,0,8
march,3,2,1,9
april,2,8,1,6
"""
OF_THE_LOG = {"episode": "week", "step": "day", "observation": "level", "action": "order"}


def test_a_log_with_its_own_names_and_no_next_observations(load):
    dataset = load(LOG, None, columns=OF_THE_LOG | {"reward": "profit"}, action_space=3)
    steps = steps_of(dataset)
    assert steps == {(4, 2, 7, 3), (3, 0, 8, 2), (9, 1, 5, 8)}
    assert not dataset.terminated.any() and dataset.lacks == ["terminated"]


def test_episodes_whose_names_read_as_flags_stay_apart(load):
    columns = OF_THE_LOG | {"reward": "profit", "step": None}
    lettered = LOG.replace("march", "F").replace("april", "N")
    dataset = load(lettered, None, columns=columns, action_space=3)
    assert steps_of(dataset) == {(4, 2, 7, 3), (3, 0, 8, 2), (9, 1, 5, 8)}


def test_a_step_that_no_row_goes_on_from_has_the_mask_of_its_next_observation(load):
    names = [f"{x}observation.action_mask[{i}]" for x in ("", "next_") for i in range(2)]
    text = f"episode,action,terminated,{','.join(names)}\n0,0,0,1,0,0,1\n1,1,1,0,1,0,0\n"
    dataset = load(text, None, action_space=2)
    assert dataset.mask.tolist() == [[1, 0], [0, 1], [0, 1], [1, 1]]


def steps_of(dataset):
    seen, valid = dataset.observation[0][:, 0], dataset.valid[:-1]
    columns = seen[:-1], dataset.action[:-1, 0], dataset.reward[:-1], seen[1:]
    return {*zip(*(column[valid].tolist() for column in columns), strict=True)}


def test_a_gap_in_a_log_is_not_taken_for_one_step(load):
    with pytest.raises(UsageError, match=r"row 4 .* Day has 4, so steps are missing"):
        load(LOG.replace("march,3", "march,4"), None, columns=OF_THE_LOG, action_space=3)
    with pytest.raises(UsageError, match="does not say what action can be"):
        load(LOG, None, columns=OF_THE_LOG)


@pytest.mark.parametrize("seed", range(3))
def test_a_shuffled_trace_holds_the_steps_that_pandas_reads(load, tmp_path, seed):
    rltool.evaluate(serve, Stall, episodes=3, seed=seed, trace=tmp_path / "trace.csv")
    header, *rows = (tmp_path / "trace.csv").read_text().splitlines(keepends=True)
    random.Random(seed).shuffle(rows)
    dataset, table = load(header + "".join(rows), Stall()), pd.read_csv(tmp_path / "trace.csv")
    amount, counter = dataset.actions.decode(dataset.action[dataset.valid])
    assert amount[:, 0] == pytest.approx(table["action.amount[0]"], abs=1e-4)
    assert counter.tolist() == table["action.counter"].tolist()
    assert dataset.mask[dataset.valid].tolist() == table.filter(like="mask").to_numpy().tolist()
    days = dataset.observation[0]
    assert days[dataset.valid].tolist() == table["observation.day"].tolist()
    assert days[1:][dataset.valid[:-1]].tolist() == table["next_observation.day"].tolist()


class Weather(Dial):
    observation_space = gymnasium.spaces.Box(-50, 50, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([20, 3]), {}

    def step(self, action):
        return np.float32([20, 3]), *super().step(action)[1:]


HEATING = "day,in,out,heat,gain\n1,19,2,10,1\n1,21,5,20,2\n1,22,4,20,4\n"


@pytest.mark.parametrize("order", [["in", "out"], ["out", "in"]])
def test_columns_in_another_order_than_the_envs_are_noticed(order, tmp_path, caplog):
    (tmp_path / "log.csv").write_text(HEATING)
    columns = {"episode": "day", "observation": order, "action": "heat"}
    rltool.train(
        *("agent=bc", "backend=eager", "trainer.updates=1", "trainer.eval_episodes=1"),
        **{"env": Weather, "run_dir": tmp_path / "run", "quiet": True},
        dataset={"path": str(tmp_path / "log.csv"), "columns": columns},
    )
    said = "begins with obs[0] at 20, and log.csv has only 2 to 5" in caplog.text
    assert (said, "begins with" in caplog.text) == (order[0] == "out",) * 2


def test_a_mean_return_says_what_it_leaves_out(load):
    columns = {"episode": "day", "observation": ["in", "out"], "action": "heat", "reward": "gain"}
    dataset = load(HEATING, Weather(), columns=columns)
    assert str(dataset).endswith("mean return 3 without each episode's last row")
    assert str(load(CLEAN)).endswith("mean return 6")
