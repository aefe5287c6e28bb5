"""What the agents learn from a dataset, on tasks whose answers are known."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import rltool
from rltool import UsageError, agents
from rltool.trainers import SequentialTrainer
from tests.agents.kit import weights
from tests.agents.probes import Cue, Spot
from tests.datasets.kit import Dial, Stall, recorded, serve, turn_up


def learned(name, dataset, updates, **options):
    usual = {"seed": 0, "backend": "native", "batch_size": 64, "learning_rate": 3e-3}
    agent = getattr(agents, name)(
        dataset.observation_space,
        dataset.action_space,
        **usual | {"model": {"hidden": [32, 32]}} | options,
    )
    agent.use_dataset(dataset)
    SequentialTrainer(None, agent, {"updates": updates}).train()
    assert agent.updates == updates
    return agent


def mean_return(agent, env):
    return rltool.evaluate(agent.policy, env, episodes=40).mean_return


class Signs(gymnasium.Env):
    """Pays 1 for the action that `answer` makes of two signs."""

    observation_space = spaces.Box(-1, 1, (2,))

    def __init__(self, action_space):
        self.action_space = action_space

    def answer(self, observation):
        bits = (observation > 0).astype(self.action_space.dtype)
        return bits if self.action_space.shape else int(bits @ [1, 2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = self.np_random.choice(np.float32([-1, 1]), 2)
        return self.seen, {}

    def step(self, action):
        is_right = np.allclose(action, self.answer(self.seen), atol=0.1)
        return self.seen, float(is_right), True, False, {}


@pytest.mark.parametrize(
    "actions",
    [
        spaces.Discrete(4),
        spaces.MultiDiscrete([2, 3]),
        spaces.MultiBinary(2),
        spaces.Box(0, 1, (2,)),  # Every logged action is on a bound.
        spaces.Box(-np.inf, np.inf, (2,)),
    ],
    ids=str,
)
def test_bc_clones_a_rule_in_any_action_space(actions, tmp_path):
    env = Signs(actions)
    assert (
        mean_return(learned("BC", recorded(tmp_path / "data", env.answer, env, 24), 300), env) == 1
    )


def test_bc_clones_a_mixed_action_under_masks(tmp_path):
    agent = learned("BC", recorded(tmp_path / "data", serve, Stall, 80), 800)
    assert agent.policy.masked and mean_return(agent, Stall) > 3.7


def test_bc_clones_from_images(tmp_path):
    def find(image):
        row, column = np.argwhere(image[..., 0])[0] // 3
        return 2 * row + column

    env = Spot((6, 6, 3))
    dataset = recorded(tmp_path / "data", find, env, 150)
    assert mean_return(learned("BC", dataset, 200, model=None), env) > 0.9


class Remembering:
    def __call__(self, observation):
        self.cue = observation[0] or self.cue
        return int(self.cue > 0)


def test_a_recurrent_bc_clones_a_rule_that_remembers(tmp_path):
    dataset = recorded(tmp_path / "data", Remembering, Cue, 30)
    recurrent = {"_target_": "rltool.models.GRU", "hidden": [], "size": 8}
    agent = learned("BC", dataset, 200, model=recurrent, sequence_length=4, learning_rate=0.02)
    assert mean_return(agent, Cue) == 1


class Target(Dial):
    """Pays 1 at an action of 25, and less further from it."""

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, 1 - abs(float(action[0]) - 25) / 5, *rest


def test_iql_and_td3_bc_improve_on_random_data_where_bc_repeats_it(tmp_path):
    dataset = recorded(tmp_path / "data", "random", Target(length=40, falls=True), 8)
    env, returns = Target(length=40), {}
    for name, options in {"BC": {}, "IQL": {"gamma": 0.0}, "TD3BC": {"gamma": 0.0}}.items():
        returns[name] = mean_return(learned(name, dataset, 500, **options), env) / 40
    assert returns["BC"] < 0.3 and min(returns["IQL"], returns["TD3BC"]) > 0.7


class Steady(Dial):
    """Never changes, and pays 1."""

    def step(self, action):
        return np.zeros(1, np.float32), 1.0, *super().step(action)[2:]


@pytest.mark.parametrize(("falls", "value"), [(False, 2), (True, 1)])
@pytest.mark.parametrize("name", ["IQL", "TD3BC"])
def test_a_time_limit_in_the_data_is_no_end(name, falls, value, tmp_path):
    dataset = recorded(tmp_path / "data", "random", Steady(length=1, falls=falls), 30)
    agent = learned(name, dataset, 400, gamma=0.5, tau=0.1)
    assert agent.estimate_values(np.zeros((1, 1), np.float32)) == pytest.approx([value], abs=0.1)


@pytest.mark.parametrize("name", ["BC", "IQL", "TD3BC"])
def test_the_backends_agree_and_actions_on_a_bound_give_finite_weights(name, tmp_path):
    dataset = recorded(tmp_path / "data", turn_up, Dial, 2)
    ours, eager = (learned(name, dataset, 4, backend=each) for each in ("native", "eager"))
    assert weights(ours).isfinite().all()
    torch.testing.assert_close(weights(ours), weights(eager), rtol=0, atol=1e-3)


def test_held_out_episodes_are_judged_and_never_learned_from(tmp_path):
    env = Signs(spaces.Discrete(4))
    dataset = recorded(tmp_path / "data", env.answer, env, 40)
    is_held_out = dataset.held_out(0.6)
    dataset.action[is_held_out] = 3 - dataset.action[is_held_out]
    agent = agents.BC(env.observation_space, env.action_space, seed=0, backend="eager")
    agent.use_dataset(dataset, held_out=0.6)
    agent.learn_from_memory(50)
    assert is_held_out.sum() == 24 and agent.held_out_metrics()["held_out/accuracy"] == 0


def test_a_replay_agent_takes_its_share_of_each_minibatch_from_the_data(tmp_path):
    seen = []

    class Watched(agents.TD3):
        def improve(self, draw):
            seen.extend(draw.gather(["reward"])["reward"].tolist())
            return super().improve(draw)

    options = {"backend": "eager", "batch_size": 8, "learning_starts": 4, "model": {"hidden": [4]}}
    agent = Watched(Dial.observation_space, Dial.action_space, seed=0, **options)
    agent.use_dataset(recorded(tmp_path / "data", "random", Steady, 2), share=0.25)
    SequentialTrainer(Dial(), agent, {"timesteps": 12}).train()
    assert [batch.count(1) for batch in seen] == [2] * 8


def test_a_memory_that_the_user_filled_is_learned_from_on_request():
    options = {"seed": 0, "gamma": 0.5, "target_interval": 50, "model": {"hidden": [16]}}
    agent = agents.DQN(spaces.Box(0, 1, (1,)), spaces.Discrete(2), learning_rate=0.01, **options)
    still, never = np.zeros((1, 1), np.float32), np.zeros(1, bool)
    for action in (0, 1) * 10:
        agent.memory.add(
            {"observation": still, "next_observation": still, "action": np.int64([[action]])}
            | {"reward": np.float32([action]), "terminated": never, "truncated": never}
        )
    with pytest.raises(UsageError, match="call learn_from_memory"):
        agent.learn()
    agent.learn_from_memory(600)
    assert agent.updates == 600
    assert agent.estimate_values(still) == pytest.approx([2], abs=0.1)
