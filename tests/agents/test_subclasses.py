"""What users derive from rltool's agents and memories, today and in the first release."""

import runpy
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

from rltool import agents
from rltool.memories import RandomMemory
from rltool.rollouts import collect_rollouts
from tests.agents.kit import copies, train, weights
from tests.agents.probes import GAMMA, Probes
from tests.agents.released.own_agent import AWR as ReleasedAWR
from tests.agents.released.own_dqn import PlainDQN

EXAMPLES = Path(__file__).parents[2] / "examples"
REPLAY = {"learning_starts": 32, "batch_size": 16}


def trained(agent_class, env_id, timesteps=100, **options):
    env = gymnasium.make(env_id)
    options = {"seed": 0, "backend": "native", "model": {"hidden": [16]}} | options
    return train(agent_class(env.observation_space, env.action_space, **options), env, timesteps)


@pytest.mark.parametrize(
    ("name", "env_id", "options"),
    [
        ("SimplePolicyOptimization", "CartPole-v1", {"learn_step": 32}),
        ("ConservativeDQN", "CartPole-v1", REPLAY),
        ("GentleSAC", "Pendulum-v1", REPLAY),
    ],
)
def test_one_overridden_loss_is_what_the_native_backend_learns_from(name, env_id, options):
    own = runpy.run_path(EXAMPLES / "own_loss.py")[name]
    changed, parent = (trained(each, env_id, **options) for each in (own, own.__base__))
    assert changed.backend.name == "native"
    assert not torch.allclose(weights(changed), weights(parent))


def test_the_released_example_learns_what_todays_does():
    todays = runpy.run_path(EXAMPLES / "own_agent.py")["AWR"]
    both = [trained(each, "CartPole-v1", learn_step=32) for each in (ReleasedAWR, todays)]
    assert both[0].updates == 16
    torch.testing.assert_close(*map(weights, both))


@pytest.mark.parametrize("memory", [{}, {"priorities": True, "n_step": 2}])
def test_a_released_off_policy_agent_learns_known_values(memory):
    env = copies(Probes, 4)
    options = {"learning_rate": 1e-2, "scheduler": "rltool.schedulers.Linear", "memory": memory}
    agent = PlainDQN(
        env.observation_space, env.action_space, num_envs=4, seed=0, gamma=GAMMA, **REPLAY | options
    )
    values = train(agent, env, 3000).estimate_values(np.arange(4))
    assert values == pytest.approx([1, -1, 1, 0.8], abs=0.1)


def test_overrides_of_the_released_seams_still_take_effect():
    class Unpaid(agents.DQN):
        def transitions_of(self, tensors):
            batch = super().transitions_of(tensors)
            return batch._replace(reward=0 * batch.reward - 1, discount=0 * batch.discount)

    class Indifferent(agents.PPO):
        def batch_of(self, tensors):
            batch = super().batch_of(tensors)
            return batch._replace(advantage=0 * batch.advantage)

    agent = trained(Unpaid, "CartPole-v1", 1000, learning_rate=1e-2, **REPLAY)
    assert agent.estimate_values(np.zeros(4)) == pytest.approx(-1, abs=0.1)
    options = {"learn_step": 32, "entropy_weight": 0}  # so that only advantages move the policy
    early, late = (trained(Indifferent, "CartPole-v1", n, **options) for n in (32, 96))
    assert torch.equal(early.policy.network[0].weight, late.policy.network[0].weight)


class Labelled(RandomMemory):
    def __str__(self):
        return "a memory of my own"


class OfZeroRewards(RandomMemory):
    def sample(self, *arguments):
        batch = super().sample(*arguments)
        return batch | {"reward": 0 * batch["reward"], "remark": "any further key"}


@pytest.mark.parametrize(("memory", "is_plain"), [(Labelled, True), (OfZeroRewards, False)])
def test_a_memory_keeps_the_compiled_gather_unless_it_changes_sampling(memory, is_plain):
    own = trained(agents.DQN, "CartPole-v1", memory=memory, **REPLAY)
    draw = own.memory.draw(1, 4, np.random.default_rng(0), 0.9)
    assert (draw.storage is own.memory) == is_plain
    plain = trained(agents.DQN, "CartPole-v1", **REPLAY)
    assert torch.equal(weights(own), weights(plain)) == is_plain


def test_what_is_saved_does_not_depend_on_an_attributes_name():
    class Hoarder(agents.PPO):
        def __init__(self, *spaces, **options):
            super().__init__(*spaces, **options)
            self.working_memory = torch.nn.Linear(1, 1)
            self.archive = RandomMemory(4)

    env = gymnasium.make("CartPole-v1")
    agent = Hoarder(env.observation_space, env.action_space)
    collect_rollouts(agent, env, 2)
    assert "working_memory" in agent.state_dict()
    assert "archive" not in agent.state_dict()
    assert agent.memories == [agent.memory, agent.archive]
