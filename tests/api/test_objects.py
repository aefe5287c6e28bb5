"""Classes, functions and data that a run is given from Python."""

import importlib
import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from torch import nn

import rltool
from rltool.agents import A2C, PPO
from rltool.cli import main
from rltool.config.jobs import compose_job
from rltool.envs import EnvSettings, make_env, wrap_env
from rltool.envs.given import env_section
from rltool.runs import RunDirectory
from rltool.storage import kept_objects, objects
from rltool.storage.digests import digest_of
from rltool.trainers import SequentialTrainer, evaluate_checkpoint
from tests.api.kit import TINY, Payer, train


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    forget_objects()


def forget_objects():
    """Leaves the process knowing as little of them as a new one would."""
    objects._held.clear()
    objects._kept.clear()


def score(run, *words):
    assert main(["eval", f"checkpoint={run}", "episodes=1", "output=result.json", *words]) == 0
    return json.loads(Path("result.json").read_text())["mean_return"]


def paying(table):
    return {"id": Payer, "kwargs": {"table": table}}


def two():
    return [2]


@pytest.mark.parametrize(
    "env",
    [
        paying(np.array([0.5, 1.5])),
        paying(pd.DataFrame({"price": [0.5, 1.5]})),
        paying([2] + [0] * 100_000),
        lambda: Payer([2]),
        Payer([2]),
        {"id": Payer, "wrappers": [lambda env: gymnasium.wrappers.ClipReward(env, 2, 3)]},
        {"id": Payer, "wrappers": [{"_target_": "TransformReward", "func": lambda r: 2 * r}]},
    ],
    ids=["array", "table", "long list", "lambda", "object", "wrapper", "wrapper's argument"],
)
def test_an_env_from_python_trains_and_is_evaluated_and_resumed_by_the_commands(env):
    run = train(env=env)
    assert run.summary["mean_return"] == 10
    forget_objects()
    assert score(run) == 10
    forget_objects()
    assert main(["train", f"resume={run}", "trainer.timesteps=80"]) == 0
    assert rltool.open_run(run).summary["mean_return"] == 10


SCRIPT = f"""
import sys, pandas, rltool
from torch import nn
from rltool.agents import PPO
from rltool.memories import RandomMemory
from tests.api.kit import Payer

PRICES = pandas.DataFrame({{"price": [float(sys.argv[1])]}}, index=pandas.to_datetime(["2020"]))
PRICES.attrs["kinds"] = {{"a", "b", "c"}}

class Shop(Payer):
    def __init__(self):
        super().__init__(PRICES)

class Net(nn.Linear):
    def __init__(self, inputs, outputs, bias=True):
        super().__init__(inputs, outputs, bias)

class Mine(PPO): ...

class Memory(RandomMemory): ...

print("the script runs")
settings = dict(env=Shop, agent=Mine, model=Net, critic_model={{"bias": False}}, memory=Memory)
run = rltool.train(*{TINY}, **settings, run_dir="run", resume="auto", quiet=True)
print(run.summary.get("skipped"))
"""


def test_a_scripts_classes_open_without_it_and_are_the_same_when_it_runs_again(capsys):
    Path("script.py").write_text(SCRIPT)
    for expected in ("None", "True"):
        command = [sys.executable, "script.py", "3"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.stdout.split()[-1] == expected, done.stderr
    assert main(["train", "resume=run", "trainer.timesteps=80"]) == 0
    assert score("run") == 15 and "the script runs" not in capsys.readouterr().out
    assert rltool.open_run("run").policy.sample(np.float32([1])) in (0, 1)


def test_a_class_from_the_users_file_is_named_as_the_command_line_names_it(monkeypatch):
    Path("shop.py").write_text("from tests.api.kit import Payer\nclass Shop(Payer): ...\n")
    monkeypatch.syspath_prepend(Path.cwd())
    called = compose_job([], [], {"env": importlib.import_module("shop").Shop})
    assert called.config == compose_job(["env=shop.py:Shop"]).config


def test_runs_on_other_data_are_not_taken_for_the_same(capsys):
    for seed, price in enumerate([1.0, 1.0, 2.0]):
        train(env=paying(pd.DataFrame({"price": [price]})), seed=seed, run_dir=f"runs/{seed}")
    assert main(["compare", "runs", "output=report"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if " PPO " in line]
    assert sorted(row[2] for row in rows) == ["1", "2"]
    again = {"seed": 0, "run_dir": "runs/0", "resume": "auto"}
    assert train(env=paying(pd.DataFrame({"price": [1.0]})), **again).summary["skipped"]
    with pytest.raises(rltool.UsageError, match=r"env\.kwargs\.table is"):
        train(env=paying(pd.DataFrame({"price": [2.0]})), **again)


def test_a_digest_follows_content_and_code_and_not_use():
    def table(price=1.0, name="a"):
        return pd.DataFrame({"price": [price], "name": [name], "day": pd.to_datetime(["2020"])})

    def defined(source, **names):
        exec(source, names)
        return names["Env"]

    source = "class Env:\n    def step(self): return SCALE * 2"
    used, seeded = table(), Payer()
    used.describe(), used["day"].dt.year, used.index.is_unique, seeded.np_random
    pairs = [(table(), used), (Payer(), seeded)]
    pairs.append((defined(source, SCALE=1), defined("\n\n" + source, SCALE=1, other=2)))
    assert all(digest_of(one).text == digest_of(other).text for one, other in pairs)
    different = [
        *(table(), table(price=2.0), table(name="b"), table().rename(columns={"day": "date"})),
        *(np.zeros(4), np.zeros((2, 2)), np.zeros(4, int), [[1], 2], [[1, 2]], "1", 1, 1.0),
        *(defined(source, SCALE=1), defined(source, SCALE=2), defined(source + "0", SCALE=1)),
        *(lambda x=x: x for x in range(2)),
    ]
    assert len({digest_of(each).text for each in different}) == len(different)


def test_code_that_names_a_class_of_tensors_hides_nothing():
    parameter = nn.Parameter
    assert digest_of(lambda x: isinstance(x, parameter)).is_whole


def test_a_run_keeps_its_data_as_it_was_and_leaves_the_users_class_alone():
    names = {"Payer": Payer, "TABLE": np.ones(1), "__name__": "__main__"}
    exec("class Shop(Payer):\n    def __init__(self): super().__init__(TABLE)", names)
    run = train(env=names["Shop"])
    names["TABLE"] = np.ones(2)
    assert evaluate_checkpoint(run.path, episodes=1).mean_return == 5
    assert train(env=names["Shop"]).summary["mean_return"] == 10


def test_an_env_object_is_copied_with_its_edits_and_is_not_stepped():
    env = Payer()
    env.bonus = 3.0
    assert train(env=env).summary["mean_return"] == 20 and not hasattr(env, "steps")


def test_edits_to_a_mujoco_env_outlast_its_copying():
    pytest.importorskip("mujoco")
    env = gymnasium.make("InvertedPendulum-v5")
    env.unwrapped.model.opt.gravity[2] = -1
    with make_env(EnvSettings.of(env_section(env) | {"num_envs": 2})) as copies:
        models = [each.unwrapped.model for each in copies.envs]
    assert [model.opt.gravity[2] for model in models] == [-1, -1] and models[0] is not models[1]


def test_an_env_that_cannot_be_copied_can_be_the_only_copy_and_is_given_again(caplog, capsys):
    with pytest.raises(rltool.UsageError, match='"exclusive": True'):
        train(env=Payer(extra=threading.Lock()))

    def rig():
        return {"id": Payer(extra=threading.Lock()), "exclusive": True, "num_envs": 1}

    run = train(env=rig())
    assert "keeps no copy of env" in caplog.text
    forget_objects()
    assert main(["eval", f"checkpoint={run}"]) == 2
    assert "env=... in Python, or env=file.py:Name" in capsys.readouterr().err
    assert score(run, "env=tests.api.kit:Payer") == 5
    assert train(resume=run, env=rig(), trainer={"timesteps": 80}).summary["timesteps"] == 80


def test_data_too_large_to_keep_is_given_again(monkeypatch, capsys):
    monkeypatch.setattr(kept_objects, "_MOST_BYTES", 1000)
    table = np.full(1000, 0.002)
    run = train(env=paying(table))
    assert score(run) == pytest.approx(10)  # This process still has it.
    table *= 2
    assert main(["eval", f"checkpoint={run}"]) == 2
    message = capsys.readouterr().err
    assert 'env={"kwargs": {"table": ...}} in Python' in message
    assert "'env.kwargs.table={_target_:file.py:function}'" in message
    assert score(run, "env.kwargs.table={_target_:tests.api.test_objects.two}") == 10
    with pytest.raises(rltool.UsageError, match="has other settings"):
        rltool.train(resume=run, env={"kwargs": {"table": table}})
    again = {"kwargs": {"table": np.full(1000, 0.002)}}
    assert rltool.train("trainer.timesteps=80", resume=run, env=again).summary["timesteps"] == 80


class Consulting(rltool.Callback):
    def __init__(self):
        self.table = np.zeros(1000)

    def after_learning(self, run):
        pass


def test_a_later_callback_that_is_too_large_to_keep_is_given_again(monkeypatch):
    monkeypatch.setattr(kept_objects, "_MOST_BYTES", 1000)
    run = train(callbacks=[Consulting(), Consulting()])
    again = rltool.train("trainer.timesteps=80", resume=run, callbacks=[Consulting(), Consulting()])
    assert again.summary["timesteps"] == 80


def test_someone_elses_pickles_need_trust(monkeypatch, capsys):
    train(env=paying(np.ones(1)), run_dir="mine")
    with monkeypatch.context() as patch:
        patch.setenv("RLTOOL_STATE_DIR", "their key")
        train(env=paying(np.ones(1)), run_dir="theirs")
    shutil.copytree("theirs/objects", "mine/objects", dirs_exist_ok=True)
    for run in ("theirs", "mine"):
        forget_objects()
        assert main(["eval", f"checkpoint={run}"]) == 2
        assert "trust=true" in capsys.readouterr().err
        assert score(run, "trust=true") == 5
    forget_objects()
    next(Path("mine/objects").glob("*.pickle")).write_bytes(b"other")
    assert main(["eval", "checkpoint=mine", "trust=true"]) == 2
    assert "gone or damaged" in capsys.readouterr().err


def test_objects_reach_workers_that_are_not_forked(monkeypatch):
    monkeypatch.setattr("rltool.envs.workers.spread._usual_start_method", lambda: "spawn")
    run = train(env=paying(np.ones(2)) | {"processes": 2})
    assert set(run.metrics["episode/return"]) == {10}


def test_a_trainers_run_opens_in_the_commands(capsys):
    class Net(nn.Linear):
        def __init__(self, inputs, outputs):
            super().__init__(inputs, outputs)

    def trained(folder, seed=0, table=(2,), timesteps=40, resume=False):
        env = Payer(table)
        agent = PPO(env.observation_space, env.action_space, model=Net, learn_step=10, seed=seed)
        with RunDirectory(folder, resume=resume) as run:
            cfg = {"timesteps": timesteps, "eval_episodes": 1}
            return SequentialTrainer(env, agent, cfg, evaluation_env=Payer(table), run=run).train()

    trained("runs/0"), trained("runs/1", seed=1), trained("runs/2", table=(3,))
    forget_objects()
    assert score("runs/0") == 10
    capsys.readouterr()
    assert main(["compare", "runs"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if " PPO " in line]
    assert sorted(row[2] for row in rows) == ["1", "2"]
    assert main(["train", "resume=runs/0"]) == 2
    assert "RunDirectory('runs/0', resume=True)" in capsys.readouterr().err
    assert trained("runs/0", timesteps=60, resume=True)["timesteps"] == 60


@pytest.mark.parametrize("form", ["sync", "vector_entry_point", "async", "batched"])
def test_a_trainers_run_on_a_vector_env_opens_or_says_to_name_the_env(form, capsys):
    envs = gymnasium.make_vec("CartPole-v1", 2, None if form == "batched" else form)
    spaces = envs.single_observation_space, envs.single_action_space
    with RunDirectory("run") as run:
        agents, env = [PPO(*spaces), A2C(*spaces)], wrap_env(envs) if form == "batched" else envs
        SequentialTrainer(env, agents, {"timesteps": 20}, run=run).train()
    envs.close()
    forget_objects()
    assert list(rltool.open_run("run").agents) == ["ppo", "a2c"]
    if form in ("async", "batched"):
        assert main(["eval", "checkpoint=run/ppo"]) == 2
        assert "env=file.py:Name" in capsys.readouterr().err
    else:
        assert score("run/ppo") > 0
    assert score("run/ppo", "env=CartPole-v1") > 0
