"""Training on games, and measuring strength."""

import json
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

import rltool
from examples import games
from rltool import UsageError
from rltool.agents import IPPO, PPO
from rltool.cli import main
from rltool.envs import EnvSettings, make_env, wrap_env
from rltool.rollouts import collect_rollouts
from rltool.trainers import SequentialTrainer
from tests.envs.game_fakes import HERE, Script, two

NIM, TICTACTOE = "examples/games.py:Nim", "pettingzoo/classic/tictactoe_v3"
BRIEFLY = {"timesteps": 64, "eval_interval": 0, "eval_episodes": 2}


def train(folder, *words, **options):
    usual = {"quiet": True, "preset": "none", "run_dir": folder, "trainer": BRIEFLY}
    return rltool.train(*words, **usual | options)


def self_play(timesteps, **settings):
    env = make_env(EnvSettings(id=f"{HERE}:Script", opponent="self", num_envs=4, **settings))
    agent = PPO(env.observation_space, env.action_space, num_envs=4, learn_step=4, backend="eager")
    trainer = SequentialTrainer(env, agent, {"timesteps": timesteps})
    trainer.train()
    return trainer.state_dict()["hooks"]["SelfPlay 1"], agent


def test_the_pool_is_bounded_and_its_newest_member_is_a_copy():
    state, agent = self_play(80, pool_size=3, pool_interval=16)
    assert (len(state["pool"]), state["added"]) == (3, 6)
    own = agent.policy.state_dict()
    are_equal = [all(torch.equal(own[key], each[key]) for key in own) for each in state["pool"]]
    assert are_equal == [False, False, True]


@pytest.mark.parametrize(
    ("seat", "latest_share", "rating"), [("b", 0, 1215.69), ("a", 0, 1184.31), ("b", 1, 1200)]
)
def test_elo_follows_the_games_against_the_pool(seat, latest_share, rating):
    """Eight games, all of which b wins: the first is worth 2 points, and each next one less."""
    state, _ = self_play(16, seat=seat, latest_share=latest_share, pool_interval=99)
    assert state["ratings"] == pytest.approx([rating, 1200], abs=0.02)


@pytest.mark.parametrize(("agent", "timesteps"), [("ppo", 12_000), ("dqn", 10_000)])
def test_self_play_finds_the_winning_strategy(agent, timesteps, tmp_path):
    env = {"id": NIM, "kwargs": {"sticks": 10}}
    run = train(tmp_path, agent=agent, env=env, trainer=BRIEFLY | {"timesteps": timesteps})
    assert run.config["env"]["opponent"] == "self"
    result = rltool.evaluate(run, {"opponent": games.perfect_nim}, episodes=20)
    assert result.metrics["games/first/won"] == 1
    assert "self_play/elo" in json.loads((tmp_path / "metrics.jsonl").read_text().splitlines()[-1])


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["ppo", "dqn"])
def test_nim_is_solved_with_no_preset(agent, tmp_path):
    run = train(tmp_path, agent=agent, env=NIM, trainer=BRIEFLY | {"timesteps": 200_000})
    result = rltool.evaluate(run, {"opponent": games.perfect_nim, "seat": "first"}, episodes=200)
    assert result.mean_return == 1


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    env = {"id": f"{HERE}:Script", "wrappers": ["FlattenObservation"]}
    return train(tmp_path_factory.mktemp("flat"), "model=gru", "backend=eager", env=env)


def test_a_run_is_scored_against_chance_in_each_seat(flat):
    metrics = flat.summary["metrics"]
    assert (metrics["games/won"], metrics["games/a/lost"], metrics["games/b/won"]) == (0.5, 1, 1)
    assert "env.opponent=random" in rltool.evaluate(flat, episodes=1).env


@pytest.mark.parametrize("opponent", [None, f"{HERE}:two"])
def test_a_score_against_chance_says_so(opponent, tmp_path, capsys):
    words = ["train", f"env={HERE}:Script", f"run_dir={tmp_path}", "backend=eager"]
    words += [f"trainer.{name}={value}" for name, value in BRIEFLY.items()]
    assert main(words + [f"eval_env.opponent={opponent}"] * bool(opponent)) == 0
    assert ("against random moves" in capsys.readouterr().out) == (opponent is None)


def test_a_stored_opponent_sees_through_its_own_wrappers(flat, tmp_path):
    env = {"id": f"{HERE}:Script", "opponent": flat}
    run = train(tmp_path, "backend=eager", env=env, eval_env={"opponent": two})
    match = rltool.evaluate(run, {"opponent": flat}, episodes=10)
    assert match.returns == [-1, 1] * 5
    assert match.intervals["games/b/won"] == pytest.approx((0.5655, 1), abs=1e-3)  # Wilson's


def test_a_film_has_every_position(flat, tmp_path):
    rltool.evaluate(flat, {"opponent": flat}, episodes=1, video=tmp_path / "match.gif")
    assert Image.open(tmp_path / "match.gif").n_frames == 5


def test_a_baseline_plays_the_opponent_that_it_is_given():
    env = {"id": NIM, "opponent": games.perfect_nim, "seat": "second"}
    assert rltool.evaluate(games.perfect_nim, env).mean_return == -1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"env={NIM} eval_env.opponent=self", "needs a fixed opponent"),
        (f"env={NIM} env.opponent=randm", "env.opponent takes self, random"),
        (f"env={NIM} env.opponent=nowhere.py:rule", "There is no file"),
        (f"env={NIM} env.opponent=RUN", "was trained on observations of"),
        (f"env={HERE}:Higher", "set env.opponent=self"),
        (f"env={NIM} agent=ippo env.opponent=random", "this env has one agent"),
    ],
)
def test_what_cannot_be_trained_is_refused(words, message, flat, tmp_path):
    with pytest.raises(UsageError, match=message):
        train(tmp_path / "run", *words.replace("RUN", str(flat.path)).split())
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("backend", ["eager", "auto"])
def test_a_team_learns_nothing_from_moves_that_were_dropped(backend):
    """Only a moves, so only b's critic may change."""
    env = wrap_env([Script("aaa") for _ in range(2)])
    options = {"share_parameters": False, "entropy_weight": 0.1, "backend": backend}
    team = IPPO(env.observation_space, env.action_space, num_envs=2, **options)

    def weights():
        networks = [(ppo.policy.network, ppo.critic) for ppo in team.agents.values()]
        return [torch.cat([x.flatten() for x in y.parameters()]) for z in networks for y in z]

    before = weights()
    collect_rollouts(team, env, 9)
    assert np.isfinite([*team.learn().values()]).all()
    assert [*map(torch.equal, before, weights())] == [False, False, True, False]


def test_check_advises_self_play_and_a_match_is_shown_by_seat(flat, capsys):
    assert main(["check", f"env={NIM}", "steps=20"]) == 0
    assert "rltool train agent=ppo env=" in capsys.readouterr().out
    assert main(["eval", f"checkpoint={flat.path}", f"env.opponent={flat.path}"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["seat", "won", "drawn", "lost"] in rows
    assert ["b", "100.0%", "(72.2%", "to", "100.0%)"] in [row[:5] for row in rows]


def test_a_converted_game_is_saved_too():
    with make_env(EnvSettings(id="pettingzoo/classic/rps_v2", opponent="random")) as env:
        env.reset(seed=0)
        assert env.why_no_snapshot is None


def test_the_example_rules_are_as_strong_as_they_claim():
    def outcomes(game, rule, opponent):
        env = {"id": f"pettingzoo/classic/{game}", "opponent": opponent}
        return rltool.evaluate(rule, env, episodes=30).metrics

    perfect = games.perfect_tictactoe
    assert outcomes("tictactoe_v3", perfect, perfect)["games/drawn"] == 1
    assert outcomes("tictactoe_v3", perfect, "random")["games/lost"] == 0
    board = np.zeros((6, 7, 2), np.int8)
    board[5, :3, 1] = board[3:, 6, 0] = 1
    assert games.careful_connect_four({"observation": board}, np.ones(7)) == 6
    board[3, 6, 0] = 0
    random.seed(0)
    assert games.careful_connect_four({"observation": board}, np.ones(7)) == 3


def test_a_person_can_play_to_the_end(tmp_path):
    train(tmp_path, env=TICTACTOE)
    typed = "".join(f"{move}\n" for move in ["x", *range(1, 10)] * 5)
    command = [sys.executable, "examples/play.py", str(tmp_path)]
    shown = subprocess.run(command, input=typed, text=True, capture_output=True, check=True).stdout
    assert "1 2 3\n4 5 6\n7 8 9" in shown and "Choose one of 1, 2, 3" in shown
    assert shown.splitlines()[-1] in ("You win.", "A draw.", "You lose.")
