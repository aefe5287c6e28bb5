"""Whose episodes run in an env: when they go on, and when they start afresh."""

import copy
import gc
import weakref

import gymnasium
import pytest

from rltool.envs import wrap_env
from rltool.errors import UsageError
from rltool.memories import RandomMemory
from rltool.rollouts import Collector, collect_rollouts
from rltool.trainers import SequentialTrainer
from tests.agents.kit import small_agent
from tests.envs.fakes import Counter


def dqn(**options):
    return small_agent("DQN", Counter(), **options)


def seen_by(agent):
    """A counter's episode goes 0, 1, 2."""
    return agent.memory["observation"][:, 0].flatten().tolist()


def test_a_collector_carries_on_until_told_and_returns_the_episodes():
    collector = Collector(Counter(), agent := dqn())
    assert collector.collect(2) == []
    assert [(each.score, each.length) for each in collector.collect(2)] == [(6, 3)]
    collector.end_episodes()
    collector.collect(1)
    assert seen_by(agent) == [0, 1, 2, 0, 0]
    assert agent.memory["truncated"][3:, 0].tolist() == [True, False]


def test_it_sets_no_attribute_of_its_agents_or_its_env():
    envs, memory = [Counter(), Counter()], RandomMemory(10, 2)
    agents = [dqn(memory=memory), dqn(memory=memory)]
    before = [dict(vars(agent)) for agent in agents]
    Collector(envs, agents).collect(2)
    assert len(memory) == 4
    for agent, earlier in zip(agents, before, strict=True):
        changed = {name for name, now in vars(agent).items() if earlier.get(name) is not now}
        assert changed == {"timesteps"}
    wrap_env([plain := Counter()]).reset(0)
    assert vars(envs[0]).keys() == vars(plain).keys()


@pytest.mark.parametrize("form", [lambda env: env, lambda env: [env], wrap_env])
def test_another_agent_in_between_makes_it_start_afresh(form):
    env, agent = form(Counter()), dqn()
    for each in (agent, agent, dqn(), agent):
        collect_rollouts(each, env, 1)
    assert seen_by(agent) == [0, 1, 0]


def test_another_env_in_between_makes_it_start_afresh():
    agent = dqn()
    first, second = Collector(Counter(), agent), Collector(Counter(), agent)
    for collector in (first, second, second, first):
        collector.collect(1)
    assert seen_by(agent) == [0, 0, 1, 0]


def test_a_trainer_and_collecting_by_hand_carry_on_from_each_other():
    env, agent = Counter(), dqn(learn_step=1)
    collect_rollouts(agent, env, 1)
    SequentialTrainer(env, agent, {"timesteps": 2}).train()
    collect_rollouts(agent, env, 1)
    assert seen_by(agent) == [0, 1, 2]


def test_a_trainer_that_was_made_first_carries_on_in_a_batched_env():
    env, agent = wrap_env(Counter()), dqn(learn_step=1)
    trainer = SequentialTrainer(env, agent, {"timesteps": 2})
    collect_rollouts(agent, env, 1)
    trainer.train()
    assert seen_by(agent) == [0, 1]


def test_an_evaluation_on_the_env_ends_the_episodes_of_others_too():
    env, agent = Counter(), dqn()
    collect_rollouts(agent, env, 1)
    SequentialTrainer(env, dqn(), {"eval_episodes": 1}).eval()
    collect_rollouts(agent, env, 1)
    assert seen_by(agent) == [0, 0]


def test_copies_start_afresh_and_leave_the_original_alone():
    env, agent = Counter(), dqn()
    collect_rollouts(agent, env, 1)
    twin, collector = copy.deepcopy(agent), copy.deepcopy(agent.collector)
    collect_rollouts(twin, copy.deepcopy(env), 1)
    collector.collect(1)
    collect_rollouts(agent, env, 1)
    assert [seen_by(each) for each in (agent, twin, *collector.agents)] == [[0, 1], [0, 0], [0, 0]]


def test_an_env_keeps_no_agent_alive():
    env, agent = Counter(), dqn()
    collect_rollouts(agent, env, 1)
    agent = weakref.ref(agent)
    gc.collect()
    assert agent() is None


def test_agents_that_record_different_things_cannot_share_a_memory():
    def pendulum_with_state():
        env = gymnasium.make("Pendulum-v1")
        both = gymnasium.spaces.Dict(policy=env.observation_space, critic=env.observation_space)
        return gymnasium.wrappers.TransformObservation(
            env, lambda seen: {"policy": seen, "critic": seen}, both
        )

    def collect(*critics_see_state):
        envs, memory = [pendulum_with_state(), pendulum_with_state()], RandomMemory(10, 2)
        agents = [
            small_agent("SAC", envs[0], memory=memory, asymmetric_critic=sees)
            for sees in critics_see_state
        ]
        Collector(envs, agents).collect(3)
        return len(memory)

    assert collect(True, True) == 6
    with pytest.raises(UsageError, match=r"only some of these record .*state"):
        collect(True, False)


@pytest.mark.parametrize("agents", [[], "dqn", {"a": None}])
def test_what_is_no_agent_is_refused(agents):
    with pytest.raises(UsageError, match="an agent or a list of them"):
        Collector(Counter(), agents)
