import pytest

from rltool.envs import EnvSettings, make_env
from rltool.errors import UsageError
from rltool.trainers import evaluate_checkpoint, train

COUNTER = "tests.envs.fakes:Counter"  # pays 1, 2, 3 and so on


@pytest.mark.parametrize(
    ("changes", "score", "length"),
    [({}, 28, 3), ({"max_episode_steps": 4}, 10, 2), ({"num_envs": 2, "processes": 2}, 28, 3)],
)
def test_rewards_are_summed_and_a_repeat_stops_at_the_end(changes, score, length, tmp_path):
    env = {"id": COUNTER, "kwargs": {"length": 7}, "action_repeat": 3} | changes
    trainer = {"timesteps": 12, "eval_episodes": 1}
    summary = train({"env": env, "trainer": trainer, "run_dir": tmp_path, "backend": "eager"})
    result = evaluate_checkpoint(tmp_path, episodes=1)
    assert (summary["mean_return"], result.mean_return) == (score, score)
    assert list(result.lengths) == [length]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"id": "CartPole-v1", "vectorization": "native"}, "action_repeat=2 cannot apply"),
        ({"id": "mpe2/simple_spread_v4"}, "action_repeat cannot apply"),
        ({"id": COUNTER, "metrics": {"cost": "sum"}}, "sum of cost would miss steps"),
    ],
)
def test_it_is_refused_where_it_would_not_hold(settings, message):
    with pytest.raises(UsageError, match=message):
        make_env(EnvSettings(**settings, action_repeat=2))
