"""Copies whose episodes all last equally long are taken out of step."""

import gymnasium
import numpy as np
import pytest

from rltool import Callback
from rltool.agents import PPO
from rltool.cli import main
from rltool.envs import EnvSettings, make_env
from rltool.errors import UsageError
from rltool.trainers import SequentialTrainer, StepTrainer, train
from rltool.trainers.setup.config import complete_config
from tests.resume.kit import assert_same_run, curves_of, cut_short, tiny, words

YEAR = "tests.trainers.test_staggering:Year"


class Year(gymnasium.Env):
    """Shows the day, and pays 1 for each. Every episode is `longer` than the one before."""

    observation_space = gymnasium.spaces.Box(0, 1000, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, days=40, longer=0):
        self.days, self.longer = days - longer, longer

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day, self.days = 0, self.days + self.longer
        return np.float32([0]), {}

    def step(self, action):
        self.day += 1
        return np.float32([self.day]), 1.0, self.day == self.days, False, {"one": 1}


class Watched(PPO):
    """Keeps each rollout's days and time limits, as `[time, rows]`."""

    def __init__(self, env):
        options = {"learn_step": 10, "epochs": 1, "model": {"hidden": [2]}, "backend": "eager"}
        super().__init__(env.observation_space, env.action_space, num_envs=4, **options)
        self.days, self.cuts = [], []

    def learn(self):
        self.days.append(self.memory[self.observation_names[0]][..., 0].numpy().copy())
        self.cuts.append(self.memory["truncated"].numpy().copy())
        return super().learn()


def years(**settings):
    return make_env(EnvSettings(id=YEAR, num_envs=4, **settings))


def watch(env, rollouts=12, **settings):
    with env:
        agent = Watched(env)
        SequentialTrainer(env, agent, {"timesteps": 40 * rollouts, **settings}).train()
    return agent


@pytest.mark.parametrize("processes", [1, 2])
def test_each_rollout_comes_to_see_the_whole_episode(processes):
    agent = watch(years(processes=processes))
    assert len(np.unique(agent.days[-1])) >= 39  # of 40, and 10 in step
    # The length is known after the first year, and one episode of each other copy is cut off.
    assert np.argwhere(np.concatenate(agent.cuts)).tolist() == [[50, 1], [60, 2], [70, 3]]


def test_a_time_limit_tells_the_length_before_any_episode_has_ended():
    agent = watch(years(kwargs={"days": 999}, max_episode_steps=40), 5)
    assert len(np.unique(agent.days[-1])) >= 39  # of 40, and 10 in step


@pytest.mark.parametrize(
    ("kwargs", "settings"),
    [({}, {"stagger_copies": False}), ({"days": 10}, {}), ({"days": 12, "longer": 9}, {})],
    ids=["turned off", "a rollout sees it all", "lengths vary"],
)
def test_otherwise_nothing_is_cut_off(kwargs, settings):
    assert not np.any(watch(years(kwargs=kwargs), **settings).cuts)


def test_what_is_cut_off_counts_in_no_curve_and_no_callback(tmp_path):
    env = {"id": YEAR, "num_envs": 4, "metrics": {"one": "sum"}}
    train(tiny(tmp_path, env=env, trainer={"timesteps": 600}))
    logged = {x for line in curves_of(tmp_path) for key, x in line.items() if "episode/" in key}
    assert logged == {40}

    class Counter(Callback):
        def on_episode_end(self, run, episode):
            lengths.append(episode.length)

    lengths, env = [], years()
    SequentialTrainer(env, Watched(env), {"timesteps": 600}, callbacks=[Counter()]).train()
    assert set(lengths) == {40}


@pytest.mark.parametrize("processes", [1, 2])
def test_two_agents_that_cut_in_the_same_step_report_no_short_episode(processes):
    class Counter(Callback):
        def on_episode_end(self, run, episode):
            lengths.append(episode.length)

    lengths = []
    with make_env(EnvSettings(id=YEAR, num_envs=8, processes=processes)) as env:
        agents = [Watched(env), Watched(env)]
        SequentialTrainer(env, agents, {"timesteps": 960}, callbacks=[Counter()]).train()
    assert [np.sum(agent.cuts) for agent in agents] == [3, 3]
    assert set(lengths) == {40}


def test_a_loop_of_the_users_own_cuts_at_the_same_steps():
    env = years()
    trainer = StepTrainer(env, agent := Watched(env), {"timesteps": 480})
    while trainer.summary is None:
        trainer.train()
    assert np.array_equal(agent.days, watch(years()).days)


@pytest.mark.parametrize("kept", [2, 5, 6])
def test_a_resumed_run_cuts_where_the_whole_one_does(kept, tmp_path):
    trainer = {"timesteps": 440, "keep_checkpoints": 20}
    train(tiny(tmp_path / "whole", env={"id": YEAR, "num_envs": 4}, trainer=trainer))
    train({"resume": cut_short(tmp_path / "whole", tmp_path / "cut", kept)})
    assert_same_run(tmp_path / "cut", tmp_path / "whole")


def test_a_compiled_env_is_cut_as_its_python_is(tmp_path):
    for name, options in {"native": {}, "python": {"compiled": False}}.items():
        env = {"id": "compiled/Pendulum-v1", "num_envs": 4, "max_episode_steps": 40, **options}
        train(tiny(tmp_path / name, env=env, backend="native", trainer={"timesteps": 400}))
    native, python = (
        [(x["timesteps"], x["episode/return"]) for x in curves_of(folder) if "episode/return" in x]
        for folder in (tmp_path / "native", tmp_path / "python")
    )
    assert len(native) > 4  # in step, they would end twice
    assert np.allclose(native, python, rtol=1e-3)


def test_a_vector_env_is_told_of_once(caplog):
    vector = gymnasium.vector.SyncVectorEnv([Year] * 4, autoreset_mode="SameStep")
    agent = Watched(Year())
    SequentialTrainer(vector, agent, {"timesteps": 480}).train()
    assert caplog.text.count("or set agent.learn_step=40") == 1
    assert not np.any(agent.cuts)


def test_a_game_is_told_of_once(caplog):
    game = {"id": "tests.envs.game_fakes:Script", "kwargs": {"order": "ab" * 4}}
    with make_env(EnvSettings(**game, opponent="random", num_envs=4)) as env:
        spaces = env.observation_space, env.action_space
        agent = PPO(*spaces, num_envs=4, learn_step=2, epochs=1, backend="eager")
        SequentialTrainer(env, agent, {"timesteps": 80}).train()
    assert caplog.text.count("or set agent.learn_step=4.") == 1


def test_it_is_refused_for_an_agent_that_replays():
    config = {"agent": {"_target_": "rltool.agents.DQN"}}
    assert complete_config(config)["trainer"]["stagger_copies"] is None
    with pytest.raises(UsageError, match="learns from its latest steps"):
        complete_config(config | {"trainer": {"stagger_copies": True}})


def test_another_agent_starts_from_a_staggered_run(tmp_path):
    assert main(words(tmp_path / "first")) == 0
    assert main(["train", f"init_from={tmp_path}/first", "agent=dqn", "--cfg", "job"]) == 0
