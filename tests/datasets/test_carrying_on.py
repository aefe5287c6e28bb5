"""`init_from=` a run that learned from a dataset."""

import gymnasium
import numpy as np
import pytest

import rltool
from examples.inventory import Shop, rule
from rltool import UsageError
from tests.datasets.kit import HERE

QUIET = {"quiet": True, "preset": "none"}
BRIEFLY = {"eval_interval": 0, "eval_episodes": 1, "eval_max_episode_steps": 2}


def test_ppo_keeps_what_the_clone_of_a_rule_has_learned(tmp_path):
    env = "examples/inventory.py:Shop"
    data = rltool.record(rule, env, output=tmp_path / "data", episodes=40).path
    clone = rltool.train(
        "trainer.updates=1500", agent="bc", env=env, dataset=data, run_dir=tmp_path / "bc", **QUIET
    )
    judged = {"timesteps": 8192, "eval_interval": 0}
    run = rltool.train(
        *("agent=ppo", "agent.critic_warmup=4096"),
        **{"init_from": clone, "run_dir": tmp_path / "ppo", "trainer": judged, **QUIET},
    )
    of_rule, of_clone, carried_on = (
        rltool.evaluate(each, Shop, episodes=20).mean_return for each in (rule, clone, run)
    )
    assert of_clone > 0.95 * of_rule and carried_on > 0.9 * of_clone
    assert carried_on != of_clone


@pytest.fixture(scope="module")
def clones(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clones")
    data = rltool.record(
        lambda seen: -seen[2:] / 4, "Pendulum-v1", output=folder / "data", episodes=2
    )
    return {
        name: rltool.train(
            *(f"agent={name}", "env=Pendulum-v1", "model.hidden=[8]", "backend=eager"),
            **{"dataset": data.path, "run_dir": folder / name, **QUIET},
            trainer=BRIEFLY | {"updates": 30},
        )
        for name in ("bc", "iql", "td3_bc")
    }


@pytest.mark.parametrize("agent", ["ppo", "sac", "xqc"])
@pytest.mark.parametrize("source", ["bc", "iql", "td3_bc"])
def test_the_policy_stands_still_while_the_critic_catches_up(clones, source, agent, tmp_path):
    own = ["agent.learn_step=4"] if agent == "ppo" else ["agent.learning_starts=20"]
    run = rltool.train(
        *(f"agent={agent}", "agent.batch_size=16", "backend=eager", *own),
        **{"init_from": clones[source], "run_dir": tmp_path, **QUIET},
        trainer=BRIEFLY | {"timesteps": 32},
    )
    assert run.summary["updates"] > 0
    space = gymnasium.make("Pendulum-v1").observation_space
    for observation in (space.sample() for _ in range(5)):
        np.testing.assert_allclose(
            run.policy.sample(observation), clones[source].policy.sample(observation), atol=1e-5
        )


def test_sac_leaves_the_clones_actions_by_degrees(tmp_path):
    """The clone turns the dial to 20, and the best is 30."""
    env = f"{HERE}:Dial"
    data = rltool.record(lambda _: np.float32([20]), env, output=tmp_path / "data", episodes=20)
    small = (f"env={env}", "model.hidden=[8]", "agent.learning_rate=1e-2", "agent.batch_size=32")
    clone = rltool.train(
        *("agent=bc", *small),
        **{"dataset": data.path, "run_dir": tmp_path / "bc", **QUIET},
        trainer=BRIEFLY | {"updates": 300},
    )

    def action_after(timesteps):
        run = rltool.train(
            *("agent=sac", *small, "critic_model.hidden=[16]", "agent.learning_starts=50"),
            "agent.critic_warmup=400",
            **{"init_from": clone, "run_dir": tmp_path / str(timesteps), **QUIET},
            trainer=BRIEFLY | {"timesteps": timesteps},
        )
        return run.policy.sample(np.float32([1])).item()

    assert action_after(550) == pytest.approx(20, abs=4)
    assert action_after(3600) > 28


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("agent=td3", "cannot carry on"),
        ("agent=ppo model.hidden=[9]", "needs the clone's model"),
        ("agent=ppo agent.bounded_mean=false", "needs agent.bounded_mean=true"),
        ("agent=sac env=MountainCarContinuous-v0", "it observes"),
    ],
)
def test_what_cannot_take_the_clone_is_refused(clones, words, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        rltool.train(*words.split(), init_from=clones["bc"], run_dir=tmp_path / "run", **QUIET)
    assert not (tmp_path / "run").exists()
