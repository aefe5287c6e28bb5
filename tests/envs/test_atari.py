import numpy as np
import pytest

from rltool.config.jobs import compose_job
from rltool.envs import EnvSettings, make_env
from rltool.errors import UsageError
from rltool.trainers.evaluation.env import make_evaluation_env
from tests.envs.forms import zeros

pytest.importorskip("ale_py")


def fire(env):
    return zeros(env) + 1


@pytest.mark.parametrize(
    ("name", "frames", "shape"),
    [("ALE/Pong-v5", None, (4, 84, 84)), ("PongNoFrameskip-v4", 1, (84, 84))],
)
def test_frames_are_skipped_once(name, frames, shape):
    with make_evaluation_env(EnvSettings(id=name, frame_stack=frames, num_envs=8)) as env:
        (screen,) = env.reset(seed=0)
        start = env.info["episode_frame_number"][0]
        for _ in range(5):
            env.step(zeros(env))
        assert env.info["episode_frame_number"][0] - start == 20
        assert (screen.shape, screen.dtype) == ((1, *shape), np.uint8)
        assert (env.observation_space.shape, env.time_limit) == (shape, 27_000)


def test_a_game_is_scored_raw_and_whole_and_learned_clipped_life_by_life():
    """Standing still and firing in Space Invaders: three lives, and 5 to 30 points a hit."""
    with make_env(EnvSettings(id="ALE/SpaceInvaders-v5", frame_stack=1)) as env:
        env.reset(seed=0)
        rewards, ends, episodes = [], 0, []
        while not episodes:
            assert env.first[0] == (not rewards)
            step = env.step(fire(env))
            rewards.append(step.reward[0])
            ends, episodes = ends + step.terminated[0], step.episodes
    assert (ends, set(rewards)) == (3, {0, 1})
    assert episodes[0].score >= 5 * sum(rewards)
    assert (episodes[0].length, episodes[0].numbers["lives"]) == (len(rewards), 0)


def test_a_time_limit_gives_the_true_last_frames_and_no_idle_step():
    with make_env(EnvSettings(id="ALE/Breakout-v5", max_episode_steps=10), 2) as env:
        env.reset(seed=0)
        for count in range(1, 22):
            (before,) = env.observation
            step = env.step(fire(env))
            assert (step.timesteps, step.truncated.tolist()) == (2, [count % 10 == 0] * 2)
            assert (step.next_observation[0][:, :3] == before[:, 1:]).all()
            assert env.observation[0][:, 2].any() == (count % 10 != 0)


@pytest.mark.parametrize(
    ("name", "kwargs", "is_sticky"),
    [
        ("ALE/Breakout-v5", {}, True),
        ("BreakoutNoFrameskip-v4", {}, False),
        ("ALE/Breakout-v5", {"repeat_action_probability": 0}, False),
    ],
)
def test_actions_stick_as_the_id_or_the_kwargs_say(name, kwargs, is_sticky):
    with make_env(EnvSettings(id=name, kwargs={"noop_max": 0, **kwargs}), 2) as env:
        env.reset(seed=0)
        screens = [env.step(zeros(env) + 2 + t % 2).next_observation[0] for t in range(15)]
    assert any((first != second).any() for first, second in screens) == is_sticky


def test_a_seed_repeats_a_game_whatever_the_threads():
    def screens(threads):
        with make_env(EnvSettings(id="ALE/Breakout-v5", kwargs={"num_threads": threads}), 2) as env:
            env.reset(seed=3)
            return np.stack([env.step(zeros(env) + t % 4).next_observation[0] for t in range(30)])

    assert np.array_equal(screens(1), screens(2))


@pytest.mark.parametrize("name", ["ALE/Breakout-v5", "BreakoutNoFrameskip-v4"])
@pytest.mark.parametrize("kwargs", [{}, {"continuous": True}])
def test_a_player_who_never_fires_plays_the_game_to_its_end(name, kwargs):
    with make_env(EnvSettings(id=name, frame_size=8, kwargs=kwargs)) as env:
        assert env.reset(seed=0)[0].shape == (1, 4, 8, 8)
        still = zeros(env) - (1 if kwargs else 0)
        ended = [episode for _ in range(270) for episode in env.step(still).episodes]
    assert [episode.numbers["lives"] for episode in ended] == [0, 0]


@pytest.mark.parametrize(
    ("settings", "always"),
    [({}, True), ({"auto_fire": False}, False), ({"kwargs": {"use_fire_reset": False}}, False)],
)
@pytest.mark.slow
def test_the_opening_fire_launches_the_ball_under_sticky_actions(settings, always):
    with make_env(EnvSettings(id="ALE/Breakout-v5", **settings), 12) as env:
        env.reset(seed=0)
        for _ in range(35):
            env.step(zeros(env))
        assert (env.info["lives"] < 5).all() == always


@pytest.mark.parametrize("game", ["ALE/Pong-v5", "PongNoFrameskip-v4"])
@pytest.mark.parametrize("agent", ["ppo", "dqn", "ddqn", "qrdqn", "rainbow", "pqn"])
def test_both_kinds_of_id_get_the_atari_presets(agent, game):
    config = compose_job([f"agent={agent}", f"env={game}"]).config
    assert config["trainer"]["timesteps"] == 10_000_000
    if agent not in ("ppo", "pqn"):
        assert config["env"]["frame_stack"] == 1
        assert config["memory"]["max_size"] * 84 * 84 < 2.2e9


def test_the_quick_recipe_keeps_its_settings_on_any_game():
    env = compose_job(["experiment=atari-quick", "env=BreakoutNoFrameskip-v4"]).config["env"]
    assert (env["num_envs"], env["frame_size"], env["auto_fire"]) == (16, 64, True)


@pytest.mark.parametrize("setting", [{"frame_size": 64}, {"auto_fire": True}])
def test_ataris_settings_are_refused_elsewhere(setting):
    with pytest.raises(UsageError, match="is for Atari games, and CartPole-v1 is none"):
        make_env(EnvSettings(id="CartPole-v1", **setting))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vectorization": "async"}, "vectorization=async cannot apply"),
        ({"wrappers": ["AtariPreprocessing"]}, "has the standard preprocessing already"),
        ({"kwargs": {"stack_num": 2}}, "Set env.frame_stack"),
        ({"kwargs": {"episodic_life": True}}, "Set env.terminal_on_life_loss"),
        ({"kwargs": {"reward_clipping": True}}, "Set env.clip_rewards"),
        ({"kwargs": {"noop_mx": 2}}, "Did you mean noop_max"),
        ({"kwargs": {"img_width": 32}, "frame_size": 64}, "set the same size"),
        ({"kwargs": {"frameskip": 0}}, "frameskip must be 1 or more"),
        ({"kwargs": {"grayscale": False}}, "set env.frame_stack=1"),
        ({"kwargs": {"max_num_frames_per_episode": 8}, "max_episode_steps": 2}, "the same limit"),
    ],
)
def test_what_cannot_apply_is_refused(settings, message):
    with pytest.raises(UsageError, match=message):
        make_env(EnvSettings(id="ALE/Pong-v5", **settings))
