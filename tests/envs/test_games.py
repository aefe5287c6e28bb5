"""`env.opponent`: a game as an env of one agent."""

import numpy as np
import pytest

from rltool import UsageError
from rltool.envs import EnvSettings, make_env
from rltool.envs.games.opponents import canonical_opponent
from tests.envs.game_fakes import HERE


def game(name="Script", opponent="two", **settings):
    opponent = opponent if opponent in ("random", "self", None) else f"{HERE}:{opponent}"
    return make_env(EnvSettings.of({"id": f"{HERE}:{name}", "opponent": opponent, **settings}))


def play(env, steps, action=1):
    """Of the first copy: the moves made before each step and after it, its reward and its end."""
    env.reset(seed=0)
    story = []
    for _ in range(steps):
        before = env.as_given(env.observation)["moves"][0, 0]
        step = env.step(np.full((env.num_envs, 1), action))
        after = env.as_given(step.next_observation)["moves"][0, 0]
        story.append((before, after, step.reward[0], step.terminated[0]))
    return story


def test_only_the_learners_moves_are_steps_and_the_opponents_win_ends_the_last():
    as_first = [(0, 2, 0, False), (2, 4, -1, True)]
    as_second = [(1, 3, 0, False), (3, 4, 1, True)]
    assert play(game(), 6) == as_first + as_second + as_first
    assert play(game(seat="b"), 4) == as_second * 2


def test_a_player_may_move_twice_in_a_row():
    story = play(game(seat="a", kwargs={"order": "aabba"}), 3)
    assert story == [(0, 1, 0, False), (1, 4, 0, False), (4, 5, 1, True)]


def test_the_opponent_has_all_other_seats():
    story = play(game(kwargs={"order": "abc", "players": "abc"}), 3)
    assert story == [(0, 3, -1, True), (1, 3, -1, True), (2, 3, 1, True)]


def test_a_game_that_ends_before_the_learners_turn_still_counts():
    assert play(game(seat="b", kwargs={"order": "a"}), 2) == [(1, 1, -1, True)] * 2


def test_copies_start_in_different_seats_and_report_outcomes_by_seat():
    env = game(num_envs=2)
    play(env, 1)
    lost, won = (each.numbers for each in env.step(np.ones((2, 1), int)).episodes)
    assert {key for key in lost if lost[key]} == {"games/lost", "games/a/lost"}
    assert {key for key in won if won[key]} == {"games/won", "games/b/won"}


def test_simultaneous_moves_and_time_limits():
    env = game("Higher", "four", metrics={"lead": "sum"})
    env.reset(seed=0)
    steps = [env.step(np.float32([[action]])) for action in (1, -1, 0, 0)]  # 10, 0, 5 and 5
    assert [step.reward[0] for step in steps] == [6, -4, 1, 1]
    assert [step.truncated[0] for step in steps] == [False, True] * 2
    assert not any(step.terminated[0] for step in steps)
    assert steps[1].episodes[0].numbers["lead"] == 2
    assert steps[1].episodes[0].numbers["games/a/won"] == 1


def test_a_game_that_is_cut_off_level_is_drawn():
    env = game(max_episode_steps=1)
    env.reset(seed=0)
    step = env.step(np.ones((1, 1), int))
    assert step.truncated[0] and step.episodes[0].numbers["games/drawn"] == 1


def test_the_next_game_does_not_overwrite_the_last_mask_or_info():
    env = game("Thrifty", seat="a", max_episode_steps=1, ignore_keys=["action_mask"])
    env.reset(seed=0)
    step = env.step(np.ones((1, 1), int))
    assert step.episodes[0].numbers["tally/moves"] == 2
    assert step.next_observation[-1].all() and not env.observation[-1].all()


def test_wrappers_are_the_learners_alone_and_cannot_hide_the_mask():
    env = game(wrappers=[f"{HERE}:Mirrored", "FlattenObservation"], kwargs={"order": "ababa"})
    env.reset(seed=0)
    env.step(np.ones((1, 1), int))
    assert env.attribute("played") == [("a", 2), ("b", 2)]
    assert [part.tolist() for part in env.observation] == [[[2, 0, 1, 1]], [[False, True, True]]]


def test_a_rule_with_a_state_is_reset_for_each_game_and_saved_with_it():
    def make():
        return game(opponent="Counting", seat="a", kwargs={"order": "ababa"}, num_envs=2)

    play(env := make(), 4)
    other = make()
    assert other.restore(env.snapshot())
    other.step(np.ones((2, 1), int))
    assert other.attribute("played") == [("a", 1), ("b", 1), ("a", 1), ("b", 2)]


def test_a_rule_that_is_an_empty_container_keeps_its_state():
    play(env := game(opponent="Remembering", seat="a", kwargs={"order": "ababa"}), 2)
    assert env.attribute("played") == [("a", 1), ("b", 1), ("a", 1), ("b", 2)]


def test_a_rule_that_writes_into_its_mask_makes_no_move_legal():
    with pytest.raises(UsageError, match="forbids 0"):
        play(game(opponent="scribble"), 1)


def test_a_rule_is_found_in_a_moved_project_and_a_typo_is_refused(tmp_path, monkeypatch):
    (tmp_path / "moved_rule.py").write_text("def two(observation):\n    return 2\n")
    monkeypatch.chdir(tmp_path)
    saved = f"{tmp_path}/gone/moved_rule.py:two"
    assert canonical_opponent(saved) == saved
    play(env := make_env(EnvSettings(id=f"{HERE}:Script", opponent=saved)), 1)
    assert env.attribute("played") == [("a", 1), ("b", 2)]
    with pytest.raises(UsageError, match=r"Check the path in env\.opponent="):
        canonical_opponent("typo/moved_rule.py:two")


@pytest.mark.parametrize(("opponent", "noise", "share"), [("random", None, 0.5), ("two", 0.4, 0.2)])
def test_chance_keeps_to_the_mask(opponent, noise, share):
    env = game(opponent=opponent, opponent_noise=noise, seat="b", num_envs=400, snapshots=False)
    env.reset(seed=0)
    moves = env.for_each_copy(lambda each: each.played[0][1])
    assert set(moves) == {1, 2} and moves.count(1) / 400 == pytest.approx(share, abs=0.07)


def test_the_game_can_be_randomized():
    env = game(randomize={"prize": [3, 3.5]})
    env.task.train()
    assert -3.5 <= play(env, 2)[-1][2] <= -3


def test_an_illegal_move_is_named_with_its_position():
    with pytest.raises(UsageError) as caught:
        play(game(opponent="cheat"), 2)
    for part in ("cheat returned 0", "forbids 0", "It was b", "'moves': [3.0]", "a: 1, b: 2, a: 1"):
        assert part in str(caught.value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"seat": "c"}, "takes one of a, b"),
        ({"opponent": None, "seat": "a"}, "is for a game with env.opponent"),
        ({"pool_size": 3}, "is for env.opponent=self"),
        ({"opponent": "self"}, "needs a network"),
        ({"processes": 2}, "processes cannot go with"),
        ({"action_repeat": 2}, "action_repeat cannot go with"),
        ({"exclusive": True}, "exclusive cannot go with"),
        ({"wrappers": [f"{HERE}:Fickle"]}, "only as an ActionWrapper"),
        ({"name": "Uneven"}, "Choose one, as in env.seat=a"),
        ({"name": "Uneven", "opponent": "self", "seat": "a"}, "Use agent=ippo"),
        ({"kwargs": {"order": "a", "players": "a"}}, "two players or more"),
        ({"id": "CartPole-v1"}, "is for a PettingZoo game"),
    ],
)
def test_what_cannot_be_played_is_refused(settings, message):
    with pytest.raises(UsageError, match=message):
        play(game(**settings), 1)
