"""Whatever form an env comes in, its `info` gives the same metrics."""

import math
import sys
from functools import partial

import numpy as np
import pytest
import torch

from rltool.envs import EnvSettings, make_env, wrap_env
from rltool.envs.infos import numbers_in
from rltool.envs.trials.metric_trial import check_metrics
from rltool.errors import UsageError
from tests.envs.fakes import Counter, TorchCounter
from tests.envs.forms import DEVICES, FORMS, batch, play, zeros
from tests.envs.stand_ins import IsaacLabEnv
from tests.envs.team_fakes import Team

LOSES_REUSED_INFOS = "async-SameStep"
EVERY_FORM = pytest.mark.parametrize(
    "form", ["plain", *(each for each in FORMS if each != LOSES_REUSED_INFOS)]
)


class Scripted(Counter):
    """Each step gives the next of `infos`, in one dict that it reuses. A reset's must not count."""

    def __init__(self, *infos):
        super().__init__(len(infos))
        self.observation_space = Counter(9).observation_space
        self.infos, self.info = infos, {}

    def reset(self, **options):
        self.info.clear()
        return super().reset(**options)[0], {"cost": 100.0}

    def step(self, action):
        *result, _ = super().step(action)
        self.info.clear()
        self.info.update(self.infos[self.count - 1])
        return *result, self.info


def scripts(*rows):
    return [partial(Scripted, *infos) for infos in rows]


def costs(*values):
    return [{} if value is None else {"cost": value} for value in values]


def numbers_of(env, kinds, steps=8, row=0):
    env.reduce_metrics(kinds)
    return [each.numbers for each in play(env, steps)[1] if each.row == row]


@EVERY_FORM
def test_reductions_cover_the_steps_of_one_episode_and_no_reset(form):
    def infos(*values):
        return [dict.fromkeys(("cost", "mean", "min", "max", "plain"), each) for each in values]

    kinds = {"cost": "sum", "mean": "mean", "min": "min", "max": "max"}
    with batch(form, scripts(infos(1.0, 6.0, 2.0), infos(-4.0, -2.0))) as env:
        env.reduce_metrics(kinds)
        episodes = play(env, 8)[1]
    first, second = ([each.numbers for each in episodes if each.row == row] for row in (0, 1))
    assert first == [{"cost": 9, "mean": 3, "min": 1, "max": 6, "plain": 2}] * 2
    if form != "plain":
        assert second[:2] == [{"cost": -6, "mean": -3, "min": -4, "max": -2, "plain": -2}] * 2


@EVERY_FORM
def test_steps_that_lack_a_number_are_left_out_even_if_another_copy_has_it(form):
    def infos(*values):
        return [{} if x is None else {"cost": x, "in": {"a": x}, "b/c": x} for x in values]

    kinds = {"cost": "mean", "in/a": "last", "b/c": "min"}
    with batch(form, scripts(infos(2.0, math.nan, 4.0, None), infos(*[50.0] * 5))) as env:
        assert numbers_of(env, kinds, 4) == [{"cost": 3, "in/a": 4, "b/c": 2}]


@EVERY_FORM
def test_each_copys_own_info_outlasts_the_reset_that_follows_it(form):
    with batch(form, scripts(costs(1.0), costs(7.0, 8.0))) as env:
        env.reduce_metrics({"cost": "sum"})
        env.reset(0)
        env.step(zeros(env))
        expected = [{"cost": 1}, {"cost": 7}][: env.num_envs]
        assert env.step_infos() == expected
        assert list(map(env.latest_numbers, range(env.num_envs))) == expected


def test_an_info_that_a_reset_overwrites_out_of_reach_is_refused():
    refused = pytest.raises(UsageError, match=r'reuses its info\["cost"\]')
    with batch(LOSES_REUSED_INFOS, scripts(costs(1.0, 2.0))) as env, refused:
        numbers_of(env, {"cost": "sum"})
    with batch(LOSES_REUSED_INFOS, [Counter]) as env:
        assert numbers_of(env, {"count": "sum"}, 6) == [{"count": 6}] * 2


def test_an_episode_without_the_number_sums_to_zero_and_has_no_other_value():
    kinds = {kind: kind for kind in ("last", "sum", "mean", "min", "max")}
    assert numbers_of(wrap_env(Scripted({}, {"max": "text"})), kinds, 2) == [{"sum": 0}]


@pytest.mark.parametrize(("kind", "expected"), [("mean", 0.25), ("min", 0), ("max", 1)])
def test_a_step_without_is_success_is_a_failure(kind, expected):
    env = wrap_env(Scripted({}, {"is_success": np.True_}, {}, {}))
    assert numbers_of(env, {"is_success": kind}, 4) == [{"is_success": expected}]


def test_what_counts_as_a_number():
    numbers = {"bool": True, "numpy": np.float32(0.5), "one": np.array([2]), 7: torch.tensor(3.0)}
    numbers |= {"deep": {"er": {"flag": np.False_}}, "largest": sys.float_info.max}
    others = {"nan": math.nan, "inf": -math.inf, "text": "1", "pair": np.ones(2), "none": None}
    others |= {"board": 2**2000, "complex": 1j}
    expected = {"bool": 1, "numpy": 0.5, "one": 2, "7": 3, "deep/er/flag": 0}
    expected["largest"] = sys.float_info.max
    assert numbers_in(numbers | others) == expected
    kinds = dict.fromkeys([*expected, *others], "last")
    assert numbers_of(wrap_env(Scripted(numbers | others, {})), kinds, 2) == [expected]


@DEVICES
def test_tensors_are_reduced_for_each_row(device):
    class Costly(TorchCounter):
        def _info(self):
            cost = torch.tensor([1, 2], dtype=torch.bfloat16, device=device)
            return {"cost": cost}

    env = wrap_env(Costly(device=device))
    env.reduce_metrics({"cost": "sum"})
    env.reset(0)
    action = torch.as_tensor(zeros(env), device=device)
    episodes = [each for _ in range(8) for each in env.step(action).episodes]
    assert {(each.row, each.numbers["cost"] / each.length) for each in episodes} == {(0, 1), (1, 2)}


def test_a_simulators_one_number_holds_for_all_its_copies():
    env = wrap_env(IsaacLabEnv([Counter, Counter]))
    assert numbers_of(env, {"log/height": "sum"}, 6, row=1)[1] == {"log/height": 4.5}


@pytest.mark.parametrize("form", ["plain", "spread", "sync-SameStep", "wrapped-NextStep"])
def test_a_snapshot_keeps_the_running_values(form):
    makers = scripts(costs(1.0, 2.0, 4.0), costs(8.0, 16.0))
    with batch(form, makers) as env, batch(form, makers) as other:
        env.reduce_metrics({"cost": "sum", "unused": "max"})
        play(env, 2)
        assert env.numbers_so_far(0) == {"cost": 3}
        with pytest.raises(UsageError, match=r"other env\.metrics"):
            other.restore(env.snapshot())
        other.reduce_metrics({"unused": "max", "cost": "sum"})
        other.reset()
        assert other.restore(env.snapshot())
        assert other.step(zeros(other)).episodes[0].numbers == {"cost": 7}


def team_numbers(kinds, **scripts):
    team = pytest.importorskip("tests.envs.team_fakes").Team
    env = wrap_env([team(**{name: Scripted(*infos) for name, infos in scripts.items()})])
    env.reduce_metrics(kinds)
    env.reset(0)
    steps = (env.step([np.zeros((len(scripts), 1), int)]) for _ in range(6))
    return [each.numbers for step in steps for each in step.episodes]


def test_a_team_has_each_agents_reduction_and_their_mean():
    numbers = team_numbers({"cost": "sum"}, a=costs(1.0, 2.0), b=costs(1.0, 2.0, 4.0))
    assert numbers == [{"a/cost": 3, "b/cost": 7, "cost": 5}] * 2
    numbers = team_numbers({"a/cost": "max"}, a=costs(9.0, 2.0), b=costs(1.0, 2.0, 4.0))
    assert numbers == [{"a/cost": 9, "b/cost": 4}] * 2


@pytest.mark.parametrize("kinds", [{}, {"is_success": "min"}])
def test_an_agent_that_leaves_early_keeps_its_success(kinds):
    numbers = team_numbers(kinds, a=[{"is_success": True}], b=[{}] * 3)
    assert [(each["a/is_success"], each["is_success"]) for each in numbers] == [(1, 0.5)] * 2


def test_a_team_without_infos_refuses_reductions():
    hands = pytest.importorskip("tests.envs.team_fakes").Hands
    with pytest.raises(UsageError, match="Bi-DexHands gives no info"):
        wrap_env(hands()).reduce_metrics({"cost": "sum"})


def test_a_sum_of_nothing_does_not_pass_for_a_metric(monkeypatch):
    monkeypatch.setattr("rltool.envs.trials.metric_trial._MOST_STEPS", 10)
    env = wrap_env(Scripted({"early": 1}, {"cost": 1}))
    env.reduce_metrics({"cots": "sum"})
    with pytest.raises(UsageError, match=r"are return, length, cost, early\.\nDid you mean cost"):
        check_metrics(env, {"cots": "env.metrics"})


def test_no_verdict_is_reached_before_an_episode_ends(monkeypatch):
    monkeypatch.setattr("rltool.envs.trials.metric_trial._MOST_STEPS", 2)
    env, wanted = wrap_env(Scripted({}, {}, {"cost": 1})), {"cost": "trainer.metric"}
    assert check_metrics(env, wanted) == wanted


@pytest.mark.parametrize("writes", ["a new info", "into its info", "new infos for all"])
def test_a_waiting_players_info_is_not_counted_again(writes):
    class Tolls(pytest.importorskip("pettingzoo.classic.tictactoe.tictactoe").raw_env):
        def step(self, action):
            if action is not None and writes == "into its info":
                self.infos[self.agent_selection]["toll"] = 2.0
            elif action is not None:
                if writes == "new infos for all":
                    self.infos = {name: {} for name in self.agents}
                self.infos[self.agent_selection] = {"toll": 2.0}
            super().step(action)

    env = wrap_env(Tolls())
    env.reduce_metrics({"toll": "sum"})
    env.reset(0)
    # The first player fills a line in three moves, and the second has made two by then.
    steps = [env.step([np.full((2, 1), square)]) for square in (0, 3, 1, 4, 2)]
    [episode] = steps[-1].episodes
    assert episode.numbers == {"player_1/toll": 6, "player_2/toll": 4, "toll": 5}


class Beginners(Team):
    gap = 1.0

    def celebrate(self):
        return {"is_success": True}


@pytest.mark.parametrize("settings", [{}, {"randomize": {"gap": [1, 2]}}])
def test_a_success_that_a_team_has_yet_to_reach_is_not_refused(settings, monkeypatch, caplog):
    monkeypatch.setattr("rltool.envs.trials.metric_trial._MOST_STEPS", 10)
    env = make_env(EnvSettings(id=f"{__name__}:Beginners", **settings))
    check_metrics(env, {"is_success": "trainer.metric"})
    assert "every episode counts as a failure" in caplog.text
