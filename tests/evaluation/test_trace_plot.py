import math
from pathlib import Path

import pytest

trace_plot = pytest.importorskip("rltool.experiments.trace_plot")

CARTPOLE = ("policy=random", "env=CartPole-v1", "episodes=2", "trace=steps.csv")


def panels(monkeypatch, text, show=None):
    """Each panel's lines by its title, and the parts that were left out."""
    Path("steps.csv").write_text(text)
    figures = []

    def keep(figure, file, **_):
        figures.append(figure)
        file.touch()

    monkeypatch.setattr(trace_plot.Figure, "savefig", keep)
    left_out = trace_plot.plot_trace(Path("steps.csv"), Path("steps.png"), show)
    drawn = {
        panel.get_title("left"): [
            {step: value for step, value in line.get_xydata() if not math.isnan(value)}
            for line in panel.lines
        ]
        for panel in figures[0].axes
    }
    return drawn, left_out


def test_only_the_first_episode_is_drawn_where_copies_take_turns(monkeypatch):
    text = (
        "episode,step,action,reward,truncated,next_observation,info.late\n"
        "0,0,1,0.5,False,0,\n1,0,9,9,False,0,9\n0,1,2,-1,True,0,7\n1,1,9,9,False,0,9\n1,2,9,9,True,0,\n"
    )
    expected = {"action": [{0: 1, 1: 2}], "reward": [{0: 0.5, 1: -1}], "info.late": [{1: 7}]}
    assert panels(monkeypatch, text) == (expected, [])
    assert panels(monkeypatch, text, ["truncated"])[0] == {"truncated": [{0: 0, 1: 1}]}


def test_a_team_has_a_line_for_each_agent(monkeypatch):
    text = "episode,step,agent,reward\n0,0,a,1\n0,0,b,2\n0,1,b,3\n"
    assert panels(monkeypatch, text)[0] == {"reward": [{0: 1}, {0: 2, 1: 3}]}


def test_a_large_part_is_left_out_until_it_is_named(monkeypatch):
    columns = [*(f"observation.past[{at}]" for at in range(12)), "observation.pasta", "reward"]
    text = f"episode,step,{','.join(columns)}\n0,0{',1' * len(columns)}\n"
    drawn, left_out = panels(monkeypatch, text)
    assert (set(drawn), left_out) == ({"observation.pasta", "reward"}, ["observation.past"])
    drawn, _ = panels(monkeypatch, text, ["observation.past[1]", "reward"])
    assert set(drawn) == {"observation.past[1]", "reward"}


@pytest.mark.parametrize("name", ["steps.png", "steps.svg", "steps.pdf"])
def test_eval_replaces_its_own_plot_and_no_other_file(rltool_eval, name):
    for _ in range(2):
        status, text = rltool_eval(*CARTPOLE, f"plot={name}", "show=[action,reward]")
        assert (status, f"Plotted the first episode in {name}" in text) == (0, True)
    Path(name).write_text("mine")
    assert rltool_eval(*CARTPOLE, f"plot={name}")[0] == 2
    assert Path(name).read_text() == "mine"


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ((*CARTPOLE[:2], "plot=steps.png"), "Add trace=steps.csv"),
        ((*CARTPOLE, "show=reward"), "plot=steps.png"),
        ((*CARTPOLE, "plot=steps.doc"), ".png, .svg or .pdf"),
        ((*CARTPOLE, "plot=steps.png", "output=steps.png"), "Give each its own file"),
        ((*CARTPOLE, "plot=steps.png", "show=rewards"), "It has observation, action, reward"),
    ],
)
def test_mistakes(rltool_eval, words, advice):
    status, text = rltool_eval(*words)
    assert (status, advice in text) == (2, True)
    assert not Path("steps.png").exists()
