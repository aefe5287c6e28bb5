"""`sys.exit()` in an env is a fault like any other."""

import json
import sys
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces

from rltool.cli import main
from rltool.envs import wrap_env
from rltool.errors import UsageError
from tests.envs.fakes import Counter, Faulty
from tests.envs.forms import batch, play
from tests.envs.team_fakes import Team, TeamWithState


class Quits(Counter):
    """Exits in that method, once it has taken `after` steps."""

    state_space = spaces.Box(0, 1, (1,))

    def __init__(self, method="step", after=3):
        super().__init__()
        self.method, self.left = method, after

    def _pass(self, method):
        if method == self.method and self.left <= 0:
            sys.exit()

    def reset(self, *, seed=None, options=None):
        self._pass("reset")
        return super().reset(seed=seed)

    def step(self, action):
        self.left -= 1
        self._pass("step")
        return super().step(action)

    def action_masks(self):
        self._pass("action_masks")
        return [True, True]

    def state(self):
        self._pass("state")
        return np.zeros(1, np.float32)

    def render(self):
        self._pass("render")

    def close(self):
        self._pass("close")


@pytest.mark.parametrize("form", ["plain", "serial", "sync-Disabled"])
@pytest.mark.parametrize("method", ["step", "reset", "action_masks", "state"])
def test_the_copy_the_step_and_the_line_are_named(form, method):
    row = int(form != "plain")
    makers = [partial(Quits, None)] * row + [partial(Quits, method)]
    message = rf"exit\(\) in env {row} at step 3: .*test_exits.py, line \d+"
    with batch(form, makers) as env, pytest.raises(UsageError, match=message):
        play(env, 3)


def test_the_short_cut_of_one_env_names_it_too():
    env = Faulty(1, lambda *_: sys.exit("hung up"), flat=True)
    with pytest.raises(UsageError, match=r"exit\('hung up'\) in env 0 at step 1"):
        play(wrap_env(env), 1)


@pytest.mark.parametrize("form", ["plain", "sync-Disabled", "team"])
def test_an_exit_in_render_is_a_fault_and_one_in_close_is_none(form):
    def made(method):
        if form != "team":
            return batch(form, [partial(Quits, method, 0)])
        team = Team()
        setattr(team, method, sys.exit)
        return wrap_env(team)

    with pytest.raises(UsageError, match=r"exit\(\) in the .*render"):
        made("render").render()
    with pytest.raises(KeyError), made("close"):
        raise KeyError


@pytest.mark.parametrize("method", ["step", "reset", "state"])
def test_a_team_is_named(method):
    teams = [TeamWithState(a=Counter(1)) for _ in range(2)]
    env = wrap_env(teams)
    env.gives_state = True
    env.reset(0)
    setattr(teams[1], method, lambda *_, **__: sys.exit(3))
    with pytest.raises(UsageError, match=r"exit\(3\) in env 1 at step 1"):
        env.step([np.zeros((2, 1), np.int64)])


def test_the_commands_fail_and_training_is_saved(tmp_path, capsys):
    env, run = ["env=tests.envs.test_exits:Quits", "env.kwargs.after=20"], tmp_path / "run"
    assert main(["train", *env, f"run_dir={run}", "env.num_envs=1", "backend=eager"]) == 2
    summary = json.loads((run / "summary.json").read_text())
    assert (summary["status"], summary["timesteps"]) == ("failed", 19)
    assert main(["eval", f"checkpoint={run}", "trust=true", "episodes=500"]) == 2
    assert main(["check", *env]) == 1
    assert "".join(capsys.readouterr()).count("exit() in env 0 at step") == 3
