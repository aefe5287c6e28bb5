"""A restore keeps the env's files and the user's changes, and a snapshot holds no constant data."""

import csv
import logging
import pickle
import shutil
import tempfile
from functools import partial
from pathlib import Path

import cloudpickle
import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.vector import SyncVectorEnv

from rltool.envs import EnvSettings, make_env, wrap_env
from rltool.trainers import train
from tests.envs.test_snapshots import assert_goes_on, story

TABLE = np.random.default_rng(0).normal(size=(50_000, 4))
FORMS = {
    "one copy": {"num_envs": 1},
    "serial": {"num_envs": 4},
    "workers": {"num_envs": 4, "processes": 2},
}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def maker(cls, form="serial", **kwargs):
    name = f"{__name__}:{cls.__name__}"
    return partial(make_env, EnvSettings(id=name, kwargs=kwargs, **FORMS[form]))


def snapshot_of(make, steps=7):
    with make() as env:
        env.reset(seed=1)
        story(env, steps)
        return env.snapshot()


class Base(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gymnasium.spaces.Discrete(2)

    def begin(self):
        pass

    def look(self):
        return 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.row = 0, int(self.np_random.integers(900))
        self.begin()
        return np.zeros(1), {}

    def step(self, action):
        self.t += 1
        return np.float64([self.look()]), 0.0, False, self.t == 5, {}


class Helper:
    def __init__(self, thing):
        self.things, self.uses = {"first": [thing]}, 0

    def use(self):
        self.uses += 1
        return self.things["first"][0]


class Log(Helper):
    def __del__(self):
        self.use().close()


class Logs(Base):
    def __init__(self, mode="a+"):
        self.log = Log(Path("steps.log").open(mode, buffering=1))  # noqa: SIM115

    def look(self):
        self.log.use().write("step\n")
        return self.log.uses


@pytest.mark.parametrize(("form", "mode"), [("one copy", "a+"), ("serial", "a"), ("workers", "a+")])
def test_an_env_goes_on_writing_to_its_file(form, mode, caplog):
    make = maker(Logs, form, mode=mode)
    data = snapshot_of(make, steps=7)
    with make() as fresh:
        assert fresh.restore(data)
        story(fresh, 2)
        assert set(fresh.observation[0].ravel()) == {9}
    assert Path("steps.log").read_text().count("step") == 9 * fresh.num_envs
    assert not caplog.records


class Reads(Base):
    def __init__(self, each_episode=False):
        self.each_episode, self.file = each_episode, Path("0.txt").open()  # noqa: SIM115

    def begin(self):
        if self.each_episode:
            self.file.close()
            self.file = Path(f"{self.row % 3}.txt").open()  # noqa: SIM115

    def look(self):
        return int(self.file.readline())

    def close(self):
        self.file.close()


@pytest.mark.parametrize("each_episode", [False, True])
def test_an_env_goes_on_reading_where_it_was(each_episode):
    for number in range(3):
        Path(f"{number}.txt").write_text("".join(f"{x}\n" for x in range(number, 50_000)))
    make = maker(Reads, each_episode=each_episode)
    assert len(snapshot_of(make)) < 20_000
    assert_goes_on(make)


class Scratch(Base):
    def __init__(self):
        self.folder = Helper(tempfile.mkdtemp(dir="."))

    def look(self):
        return Path(self.folder.use(), "input").write_text("for the simulator")

    def close(self):
        shutil.rmtree(self.folder.use(), ignore_errors=True)


@pytest.mark.parametrize("form", FORMS)
def test_a_dead_scratch_path_does_not_come_back(form, caplog):
    data = snapshot_of(make := maker(Scratch, form))
    with make() as fresh:
        assert not fresh.restore(data)
        story(fresh, 2)
    assert "which the env was using, is gone" in caplog.text


def test_a_scratch_path_that_still_exists_is_named(caplog):
    with maker(Scratch)() as env, maker(Scratch)() as fresh:
        env.reset(seed=0)
        assert fresh.restore(env.snapshot())
    assert "overrides Scratch.folder" in caplog.text


class Wants(Base):
    def __init__(self):
        self.wanted = Helper(int(Path("wanted").read_text()))

    def look(self):
        return self.wanted.use()


class WantsLater(Base):
    wanted = None

    def begin(self):
        if self.wanted is None:
            self.wanted = int(Path("wanted").read_text())

    def look(self):
        return self.wanted


class WantsTable(Base):
    def __init__(self):
        self.wanted = np.full(50_000, int(Path("wanted").read_text()))

    def look(self):
        return self.wanted[self.row]


class WantsByLambda(Base):
    def __init__(self):
        wanted = int(Path("wanted").read_text())
        self.wanted = lambda: wanted

    def look(self):
        return self.wanted()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("cls", [Wants, WantsLater, WantsTable, WantsByLambda])
def test_data_that_the_user_changed_counts(cls, form, caplog):
    Path("wanted").write_text("3")
    data = snapshot_of(make := maker(cls, form))
    Path("wanted").write_text("4")
    with make() as fresh:
        fresh.reset(seed=1)
        assert not fresh.restore(data)
        story(fresh, 1)
        assert set(fresh.observation[0].ravel()) == {4}
    assert f"{cls.__name__}.wanted" in caplog.text


def test_an_edited_mujoco_model_counts(caplog):
    text = (Path(gymnasium.__file__).parent / "envs/mujoco/assets/hopper.xml").read_text()
    (file := Path("hopper.xml").absolute()).write_text(text)
    make = partial(
        make_env, EnvSettings(id="Hopper-v5", num_envs=2, kwargs={"xml_file": str(file)})
    )
    data = snapshot_of(make)
    file.write_text(text.replace('gear="200.0"', 'gear="100.0"'))
    with make() as fresh:
        assert not fresh.restore(data)
    assert "HopperEnv.model changed" in caplog.text


def test_with_nothing_to_compare_with_the_override_is_named(caplog):
    Path("wanted").write_text("3")
    data = snapshot_of(lambda: wrap_env(Wants()))
    Path("wanted").write_text("4")
    assert wrap_env(Wants()).restore(data)
    assert "overrides Wants.wanted" in caplog.text


class Draws(Base):
    def __init__(self, size):
        self.layout = np.random.default_rng().normal(size=size)

    def look(self):
        return self.layout[self.t]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("size", [9, 20_000])
def test_a_layout_drawn_without_a_seed_is_restored_and_named(form, size, caplog):
    assert_goes_on(maker(Draws, form, size=size))
    (record,) = caplog.records
    assert "Draws.layout" in record.message
    assert record.is_exact


class Replays(Base):
    def __init__(self, source):
        self.source = source
        self.data = Helper(None if source == "lazy" else self.load())

    def load(self):
        if self.source in ("r", "r+", "c"):
            return np.load("table.npy", mmap_mode=self.source)
        if self.source == "rows":
            return [[float(x)] for x in TABLE[:9000, 0]]
        if self.source == "pieces":
            return list(TABLE.reshape(50, -1, 4).copy())
        if self.source == "tensor":
            return torch.tensor(TABLE)
        return TABLE if self.source == "shared" else np.asfortranarray(TABLE)

    def begin(self):
        if self.data.use() is None:
            self.data = Helper(self.load())
        is_array = isinstance(table := self.data.use(), np.ndarray)
        self.window = table[self.row :: 2] if is_array else [table[self.row + t] for t in range(6)]

    def look(self):
        return self.window[self.t][0] + self.data.uses


@pytest.mark.parametrize("form", ["serial", "workers"])
@pytest.mark.parametrize("source", ["shared", "own", "lazy", "rows", "r", "r+", "c"])
def test_a_table_that_never_changes_is_not_saved(source, form, caplog):
    np.save("table.npy", TABLE)
    make = maker(Replays, form, source=source)
    assert len(snapshot_of(make)) < 20_000
    assert_goes_on(make)
    assert not caplog.records


class Looks(Replays):
    def begin(self):
        pass

    def look(self):
        return self.data.use()[self.row % 50].sum()


@pytest.mark.parametrize("source", ["tensor", "pieces"])
def test_nor_is_a_tensor_or_a_list_of_small_arrays(source, caplog):
    make = maker(Looks, source=source)
    assert len(snapshot_of(make)) < 20_000
    assert_goes_on(make)
    assert not caplog.records


class Trades(Base):
    def __init__(self):
        import pandas as pd

        minutes = pd.date_range("2020", periods=len(TABLE), freq="min")
        self.prices = Helper(pd.DataFrame({"price": TABLE[:, 0], "symbol": "abc"}, minutes))

    def look(self):
        prices = self.prices.use()
        return prices.loc[prices.index[self.row + self.t], "price"]


class Records(Base):
    """Holds one row of its table, and from step 9 on changes the table through that row."""

    def __init__(self):
        last = Path("last").read_text()
        self.rows = [{"day": str(day), "sold": [day, 0.5], "shop": (1, day)} for day in range(5000)]
        self.rows[-1]["day"], self.steps = last, 0

    def begin(self):
        self.sold = self.rows[self.row]["sold"]

    def look(self):
        self.steps += 1
        self.sold[0] += self.steps > 8
        return self.rows[self.row]["sold"][0]


def test_nor_plain_records_whose_rows_stay_shared_and_whose_edits_count(caplog):
    Path("last").write_text("old")
    saved = snapshot_of(make := maker(Records))
    assert len(saved) < 20_000
    with make() as unbroken, make() as resumed:
        unbroken.reset(seed=1)
        story(unbroken, 7)
        assert resumed.restore(saved)
        np.testing.assert_equal(story(resumed, 6), story(unbroken, 6))
    Path("last").write_text("new")
    with make() as edited:
        assert not edited.restore(saved)
    assert "Records.rows" in caplog.text


def test_nor_a_data_frame(caplog):
    pytest.importorskip("pandas")
    assert len(snapshot_of(maker(Trades))) < 20_000
    assert_goes_on(maker(Trades))
    assert not caplog.records


def test_nor_that_of_a_vector_env():
    def make():
        return wrap_env(SyncVectorEnv([partial(Replays, "own")] * 2))

    assert len(snapshot_of(make)) < 20_000
    assert_goes_on(make)


class Digs(Base):
    """Its large values begin alike in all copies, and change in ways that are easy to miss."""

    def __init__(self):
        self.plan = np.zeros(20_000)
        self.ground = self.plan.copy()
        self.sampler = Helper((TABLE, np.random.default_rng(0)))
        self.cells = [{"visits": 0} for _ in range(9000)]
        self.home = self.cells[7]

    def look(self):
        if self.t == 4:
            self.ground[3] += 1
            self.home["visits"] += 1
        drawn = self.sampler.things["first"][0][1].random()
        return self.ground[3] + 10 * self.plan[3] + 100 * self.cells[7]["visits"] + drawn


@pytest.mark.parametrize("before", [2, 7])
def test_large_values_may_change_before_or_after_a_snapshot(before):
    with maker(Digs)() as env, maker(Digs)() as fresh:
        env.reset(seed=1)
        story(env, before)
        assert fresh.restore(env.snapshot())
        assert story(fresh, 12) == story(env, 12)


class Walks(Base):
    def __init__(self):
        self.towns = [Helper(number) for number in range(40)]
        for town in self.towns:
            town.roads, town.neighbours = list(self.towns), set(self.towns) - {town}

    def look(self):
        town = self.towns[0].roads[self.row % 40]
        return town.use() + town.uses


def test_an_env_may_hold_a_dense_graph():
    assert_goes_on(maker(Walks))


class Paints(Base):
    def __init__(self):
        self.board = Helper(np.zeros((100, 100)))

    def look(self):
        self.board.things["first"][0][self.t] += 1
        return self.board.things["first"][0].sum()


def test_an_env_returns_to_a_board_that_was_blank_at_the_snapshot():
    with maker(Paints)() as env:
        env.reset(seed=1)
        data, expected = env.snapshot(), story(env, 8)
        for _ in range(2):
            assert env.restore(data)
            assert story(env, 8) == expected


class Holds(Base):
    def __init__(self, what):
        self.held = tempfile.TemporaryDirectory() if what == "folder" else Path("x").open("w+")  # noqa: SIM115
        if what == "lines":
            self.held.write("a\nb\n")
            self.held.seek(0)
            next(csv.reader(self.held))

    def close(self):
        self.held.__exit__(None, None, None)


@pytest.mark.parametrize(("what", "reason"), [("folder", "temporary"), ("lines", "readline")])
def test_what_cannot_be_found_again_gives_no_snapshot(what, reason):
    with maker(Holds, "one copy", what=what)() as env:
        env.reset()
        assert reason in env.why_no_snapshot


def as_first_released(env):
    """That release pickled the outline, and then every attribute whole."""
    *head, _ = pickle.loads(env.snapshot())
    (own,) = env.envs
    state = pickle.dumps(type(own).__name__) + cloudpickle.dumps(([(vars(own), {})], []))
    return pickle.dumps((*head, state))


def test_a_released_snapshot_swaps_no_file_either():
    make = maker(Logs, "one copy")
    with make() as env, make() as fresh:
        env.reset(seed=1)
        story(env, 3)
        assert fresh.restore(as_first_released(env))
        story(fresh, 1)
        assert fresh.observation[0].item() == 4
    assert Path("steps.log").read_text().count("step") == 4


def test_nor_does_it_bring_back_a_dead_path(caplog):
    with maker(Scratch, "one copy")() as env:
        env.reset(seed=1)
        data = as_first_released(env)
    with maker(Scratch, "one copy")() as fresh:
        assert not fresh.restore(data)
    assert "is gone" in caplog.text


class Pair:
    """Two agents, in PettingZoo's parallel form."""

    possible_agents = ("a", "b")

    def __init__(self):
        self.table, self.wanted = TABLE, int(Path("wanted").read_text())

    def observation_space(self, agent):
        return Base.observation_space

    def action_space(self, agent):
        return Base.action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, np.zeros(1)), {agent: {} for agent in self.agents}

    def step(self, actions):
        raise NotImplementedError

    def close(self):
        pass


def test_a_team_leaves_out_its_table_and_heeds_changed_data(caplog):
    make = partial(make_env, EnvSettings(id=f"{__name__}:Pair", num_envs=2))
    Path("wanted").write_text("3")
    (env := make()).reset(seed=1)
    data = env.snapshot()
    assert len(data) < 20_000
    assert make().restore(data)
    Path("wanted").write_text("4")
    assert not make().restore(data)
    assert "Pair.wanted changed" in caplog.text


def run(cls, timesteps, **env):
    config = {
        "agent": {"_target_": "rltool.agents.PPO", "learn_step": 8},
        "env": {"id": f"{__name__}:{cls.__name__}", "num_envs": 1} | env,
        "trainer": {"timesteps": timesteps, "eval_interval": 0, "eval_episodes": 1},
    }
    if Path("run").exists():
        config = {"resume": "run", "trainer": {"timesteps": timesteps}, "env": env}
    train(config | {"run_dir": "run"} if "agent" in config else config)
    return max(Path("run/checkpoints").glob("step-*")) / "env.pickle"


def test_the_evaluation_env_vouches_for_the_table_of_a_lone_copy(caplog):
    assert run(Replays, 16, kwargs={"source": "shared"}).stat().st_size < 20_000
    run(Replays, 32)
    assert not caplog.records


def test_snapshots_can_be_turned_off_and_on_between_stretches(caplog):
    assert run(Base, 16).exists()
    assert not run(Base, 32, snapshots=False).exists()
    assert run(Base, 48, snapshots=True).exists()
    warnings = [each.message for each in caplog.records if each.levelno == logging.WARNING]
    assert ["restart, because env.snapshots is false" in each for each in warnings] == [True] * 2
