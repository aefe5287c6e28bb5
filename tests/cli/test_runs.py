"""`rltool runs`."""

import json
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest
from rich.console import Console

from rltool.cli import main, runs
from rltool.cli.candidates import candidates
from rltool.runs import RunDirectory
from rltool.runs.listing import STATUSES
from rltool.storage.documents import dump_yaml


def store(path, day, summary, agent="PPO", env="CartPole-v1", gamma=0.99, **others):
    (folder := Path(path)).mkdir(parents=True)
    config = {"agent": {"_target_": f"rltool.agents.{agent}", "gamma": gamma}, "env": {"id": env}}
    (folder / "config.yaml").write_text(dump_yaml(config | others), encoding="utf-8")
    (folder / "provenance.json").write_text("{}")
    (folder / f"events.out.tfevents.{datetime(2025, 1, day, 9, 30).timestamp()}.rltool.1").touch()
    if summary:
        (folder / "summary.json").write_text(json.dumps(summary))


@pytest.fixture(autouse=True)
def some_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("config.yaml").write_text("a: project's own")
    done = {"status": "completed", "mean_return": 120.0}
    by_cost = done | {"metric": "cost", "metrics": {"return": 120.0, "cost": 3.5}}
    wide = {"_target_": "rltool.models.MLP", "hidden": [256, 256]}
    store("old", 1, done, model=wide, tags=["ablation", "wide"], note="Wider critic")
    store("sweep/shop", 3, by_cost, "QLearning", "/home/me/shop.py:Shop", 1e-3, tags=["ablation"])
    store("sweep/dead", 2, None, "SAC")


def listed(capsys, *words):
    assert main(["runs", *words]) == 0
    return [line.split()[-1] for line in capsys.readouterr().out.splitlines()[1:]]


def test_in_a_pipe_each_run_is_a_line_and_the_newest_comes_first(capsys):
    assert main(["runs"]) == 0
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()] == [
        "date agent env status score tags note path",
        "2025-01-03 09:30 q_learning shop.py:Shop completed 3.50 cost ablation - sweep/shop",
        "2025-01-02 09:30 sac CartPole-v1 killed - - - sweep/dead",
        "2025-01-01 09:30 ppo CartPole-v1 completed 120.0 return ablation,wide Wider critic old",
    ]


def test_a_narrow_terminal_gets_all_of_it_within_its_width(monkeypatch, capsys):
    monkeypatch.setattr(runs, "stdout", Console(force_terminal=True, color_system=None, width=80))
    assert main(["runs", "show=agent.gamma"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) <= 80
    assert lines[-2:] == ["  tags=ablation,wide  agent.gamma=0.99  old", "  Wider critic"]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("sweep", "shop dead"),
        ("sweep . old", "shop dead old"),
        ("limit=1", "shop"),
        ("agent=ppo,q_learning", "shop old"),
        ("agent!=ppo env=Cart*", "dead"),
        ("env=Shop", "shop"),
        ("env=../me/shop.py:Shop", "shop"),
        ("status=killed", "dead"),
        ("tags=ablation", "shop old"),
        ("tags=[ablation,wide]", "old"),
        ("tags=null", "dead"),
        ("tags=abl", ""),
        ("note=wider", "old"),
        ("path=sweep/", "shop dead"),
        ("date=2025-01-02", "dead"),
        ("date<=2025-01-02", "dead old"),
        ("date>2025-01-02", "shop"),
        ("score>100", "old"),
        ("metric=cost", "shop"),
        ("metrics.return>=120", "shop old"),
        ("agent.gamma=1e-3", "shop"),
        ("agent.gamma>0.5", "dead old"),
        ("model=mlp", "old"),
        ("model.hidden=[64,64],[256,256]", "old"),
        ("model.hidden=[256]", ""),
    ],
)
def test_filters(words, expected, capsys):
    assert [Path(each).name for each in listed(capsys, *words.split())] == expected.split()


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("agent.gama=1", "Did you mean agent.gamma"),
        ("show=agent.gama", "Did you mean agent.gamma"),
        ("status=complete", "Did you mean completed"),
        ("date=1/2/2025", "as in 2025-01-31"),
        ("score>high", "takes a number"),
        ("limit=0", "as in limit=10"),
        ("tags=", "tags=null"),
        ("nowhere", "There is no folder nowhere"),
    ],
)
def test_a_mistake_is_refused(word, message, capsys):
    assert main(["runs", word]) == 2
    assert message in capsys.readouterr().err


def test_a_run_is_running_only_while_its_process_holds_it(capsys):
    with RunDirectory("live", {"agents": {"one": {}, "two": {}}}) as run:
        run.for_agent("one")
        assert listed(capsys, "status=running") == listed(capsys, "agent=one+two") == ["live"]
    assert listed(capsys, "status=killed") == ["live", "sweep/dead"]


@pytest.mark.parametrize("name", ["config.yaml", "summary.json"])
@pytest.mark.parametrize("content", [b"", b"\0\0", b"\xff", b"[1", b"{a: " * 999, b"a: &a [*a]"])
def test_a_damaged_run_is_listed_with_the_others(name, content, capsys):
    Path("old", name).write_bytes(content)
    assert listed(capsys, "status=damaged") == ["old"]
    assert main(["runs"]) == 0
    said = capsys.readouterr()
    assert len(said.out.splitlines()) == 4
    assert f"old/{name}" in said.err


def test_values_of_the_wrong_kind_stop_nothing(capsys):
    Path("old/config.yaml").write_text("agent: [1]\nenv: x\ntags: {a: b}\nnote: [1]\nagents: 2")
    Path("old/summary.json").write_text('{"status": "failed", "metric": [], "metrics": 1}')
    Path("loop").symlink_to(".")
    assert listed(capsys) == ["sweep/shop", "sweep/dead", "old"]


def test_a_users_text_stays_text(capsys):
    store("[b]x=1", 9, None, tags=["[red]", "null"], note="a\nb \x1b[2J :smile: 日\u3000本")
    assert main(["runs", "[b]x=1"]) == 0
    assert "[red],null  a\\nb \\x1b[2J :smile: 日\u3000本  [b]x=1" in capsys.readouterr().out


def test_it_imports_no_torch():
    program = (
        "import sys; from rltool.cli import main; main(['runs', 'agent.gamma=0.99']); "
        "import rltool.runs.code; print({'torch', 'gymnasium', 'hydra'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert [line.split()[-1] for line in done.stdout.splitlines()[1:]] == [
        *("sweep/dead", "old", "set()")
    ]


def test_completion_offers_folders_fields_and_settings():
    assert {"sweep/", "status=", "show=", "seed="} <= set(candidates(["runs"], "s"))
    assert candidates(["runs"], "status=") == sorted(f"status={each}" for each in STATUSES)
    assert candidates(["runs"], "agent=sa") == ["agent=sac", "agent=sarsa"]
    assert candidates(["runs"], "agent.gam") == ["agent.gamma="]
