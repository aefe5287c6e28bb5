"""Faults that RL tools keep shipping, checked for each agent that they apply to."""

import copy

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import rltool
from rltool.errors import UsageError
from rltool.rollouts import collect_rollouts
from tests.agents.kit import (
    CONTINUOUS,
    DISCRETE,
    OFF_POLICY,
    TABULAR,
    copies,
    learn_rounds,
    small_agent,
    train,
    weights,
)
from tests.agents.probes import Probes
from tests.envs.fakes import Counter, Echo, Picky, TorchCounter, assert_belongs

EVERY = [(name, False) for name in DISCRETE] + [(name, True) for name in CONTINUOUS[3:]]
every_agent = pytest.mark.parametrize(("name", "continuous"), EVERY)
NESTED = spaces.Dict(
    b=spaces.Box(-1, 1, (2, 2), np.float64),
    a=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2)]),
    c=spaces.MultiDiscrete([2, 3], start=[5, -2]),
    d=spaces.Box(0, 9, (1,), np.int32),
)
COUNTABLE = spaces.Tuple(
    [spaces.Discrete(3, start=-1), spaces.MultiDiscrete([2, 3], start=[5, -2])]
)
DISCRETE_ACTIONS = {
    "offset": spaces.Discrete(3, start=-1),
    "binary": spaces.MultiBinary(3),
    "nested": spaces.Dict(z=spaces.MultiDiscrete([2, 3], start=[1, -4]), y=spaces.Discrete(2)),
}
BOXES = spaces.Tuple([spaces.Box(0, 5, (2,), np.float64), spaces.Box(-3, 3, (1,), np.int32)])


def plays_legally(agent, make, tmp_path, **sampling):
    """`make` gives an env that raises on a wrong action."""
    train(agent, copies(make, agent.num_envs), 200)
    assert agent.updates > 0
    assert weights(agent).isfinite().all()
    agent.save(tmp_path / "agent.safetensors")
    policy, env = rltool.load_policy(tmp_path / "agent.safetensors"), make()
    observation, info = env.reset(seed=0)
    for _ in range(3):
        masks = {key: info[key] for key in info.keys() & {"action_mask"}}
        action = policy.sample(observation, **masks)
        assert_belongs(action, env.action_space)
        observation, *_, info = env.step(action)
    return policy


@pytest.mark.parametrize("actions", DISCRETE_ACTIONS)
@pytest.mark.parametrize("name", DISCRETE)
def test_discrete_actions_of_every_kind_reach_the_env_in_its_own_terms(name, actions, tmp_path):
    def make():
        return Echo(
            copy.deepcopy(COUNTABLE if name in TABULAR else NESTED), DISCRETE_ACTIONS[actions]
        )

    plays_legally(small_agent(name, copies(make, 2)), make, tmp_path)


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_actions_reach_the_env_in_its_own_terms(name, tmp_path):
    def make():
        return Echo(copy.deepcopy(NESTED), BOXES)

    plays_legally(small_agent(name, copies(make, 2)), make, tmp_path)


class PickyStates(gymnasium.ObservationWrapper):
    def __init__(self):
        super().__init__(Picky())
        self.observation_space = spaces.Discrete(4)

    def observation(self, observation):
        return observation.argmax()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in DISCRETE),
        ("PPO", {"recurrent": True}),
        ("A2C", {"recurrent": True}),
    ],
)
def test_masks_hold_in_warm_up_exploration_and_a_loaded_policy(name, options, tmp_path):
    agent = small_agent(name, copies(PickyStates, 2), **options)
    policy = plays_legally(agent, PickyStates, tmp_path)
    assert [policy.sample(0, action_mask=mask) for mask in np.eye(4)] == [0, 1, 2, 3]
    with pytest.raises(UsageError, match="trained with action masks"):
        policy.sample(0)


class Stretched(gymnasium.Env):
    """Pays for an action's place between its bounds, whatever those are."""

    observation_space = spaces.Box(-1, 1, (1,))

    def __init__(self, low, high):
        self.action_space = spaces.Box(np.float64(low), np.float64(high), dtype=np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 1), {}

    def step(self, action):
        space = self.action_space
        place = (action - space.low) / (space.high - space.low)
        return np.zeros(1), -float(np.square(place - [0.2, 0.9]).sum()), True, False, {}


@pytest.mark.parametrize("name", CONTINUOUS)
def test_wide_bounds_learn_as_their_unit_twin_does(name):
    twins = [Stretched([0, -100], [1, 300]), Stretched([-1, -1], [1, 1])]
    wide, unit = (weights(train(small_agent(name, env), env, 128)) for env in twins)
    torch.testing.assert_close(wide, unit, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("bound", [np.inf, np.finfo(np.float32).max])
def test_unbounded_actions_are_refused_under_tanh_and_run_with_ppo(bound):
    env = Echo(action_space=spaces.Box(-bound, bound, (2,)))
    for name in ("SAC", "TD3", "DDPG", "TQC", "CrossQ", "XQC"):
        with pytest.raises(UsageError, match=r"env\.action_bounds"):
            small_agent(name, env)
    assert weights(train(small_agent("PPO", env), env, 64)).isfinite().all()


@every_agent
def test_a_seed_fixes_the_weights_and_the_next_one_differs(name, continuous):
    def run(seed):
        env = copies(lambda: Probes(continuous), 2)
        return weights(train(small_agent(name, env, seed=seed), env, 150))

    assert torch.equal(run(0), run(0))
    assert not torch.equal(run(0), run(1))


@every_agent
def test_the_state_is_all_that_an_agent_needs_to_go_on(name, continuous):
    def start():
        env = copies(lambda: Probes(continuous), 2)
        return small_agent(name, env), env

    (agent, env), (twin, _) = start(), start()
    train(agent, env, 100)
    twin.budget = agent.budget
    twin.load_state_dict(copy.deepcopy(agent.state_dict()))
    if name not in TABULAR:
        twin.memory.load_state_dict(copy.deepcopy(agent.memory.state_dict()))
    before = weights(agent)
    for each in (agent, twin):
        learn_rounds(each, start()[1], 6)
    assert not torch.equal(weights(agent), before)
    assert torch.equal(weights(agent), weights(twin))


@every_agent
def test_save_and_load_carry_models_optimizers_and_scalers(name, continuous, tmp_path):
    def make():
        return (
            Probes(continuous) if name in TABULAR else Echo(None, Probes(continuous).action_space)
        )

    agent = train(small_agent(name, copies(make, 2)), copies(make, 2), 150)
    agent.save(tmp_path / "agent")
    other = small_agent(name, make(), seed=1)  # for another number of envs, too
    other.load(tmp_path / "agent")
    assert torch.equal(weights(other), weights(agent))
    torch.testing.assert_close(other.policy.state_dict(), agent.policy.state_dict())
    for (ours, _), (theirs, _) in zip(other.optimizers, agent.optimizers, strict=True):
        # The rate is the agent's own, however far the saved one's schedule had come.
        own_rate = {"learning_rate": torch.tensor(other.settings.learning_rate)}
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict() | own_rate)


def test_a_checkpoint_of_another_shape_is_refused_and_changes_nothing(tmp_path):
    small_agent("PPO", Echo(), model={"hidden": [8]}).save(tmp_path / "agent")
    agent = small_agent("PPO", Echo())
    before = weights(agent)
    with pytest.raises(
        UsageError, match=r"network.0.weight is \[8, 2\] in the file, and \[16, 2\]"
    ):
        agent.load(tmp_path / "agent")
    assert torch.equal(weights(agent), before)


@every_agent
def test_learning_from_nothing_is_refused(name, continuous):
    with pytest.raises(UsageError, match="call collect_rollouts"):
        small_agent(name, Probes(continuous)).learn()


@pytest.mark.parametrize("name", ["PPO", "DQN"])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_only_real_transitions_are_stored_and_counted(name, mode):
    envs = gymnasium.vector.SyncVectorEnv([Counter] * 2, autoreset_mode=mode)
    envs = gymnasium.vector.VectorWrapper(envs)  # so that next-step mode really spends a step
    agent = small_agent(name, envs)
    collect_rollouts(agent, envs, 12)
    memory, valid = agent.memory, agent.memory["valid"]
    pairs = torch.cat([memory["observation"][valid], memory["next_observation"][valid]], 1)
    assert set(map(tuple, pairs.tolist())) == {(0, 1), (1, 2), (2, 3)}
    assert agent.timesteps == len(pairs) == (18 if mode == "NextStep" else 24)


@pytest.mark.parametrize("num_envs", [1, 3, 8])
@pytest.mark.parametrize("name", OFF_POLICY)
def test_the_update_ratio_does_not_depend_on_the_number_of_envs(name, num_envs):
    env = copies(lambda: Probes(name in CONTINUOUS), num_envs)
    agent = small_agent(name, env, learning_starts=40, updates_per_timestep=0.1)
    assert train(agent, env, 240).updates == 20


cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=cuda)])
@pytest.mark.parametrize(
    ("name", "options"),
    [*((name, {}) for name in DISCRETE if name not in TABULAR), ("PPO", {"recurrent": True})],
)
def test_a_batched_torch_env_trains_on_its_own_device(name, options, device):
    env = TorchCounter(4, device, stagger=1, masks=True)
    agent = small_agent(name, env, device=device, **options)
    train(agent, env, 300)
    assert agent.updates > 0
    assert agent.memory["observation"].device.type == device
    assert weights(agent).isfinite().all()


@cuda
@every_agent
def test_cuda_learns_what_the_cpu_does(name, continuous):
    if name in TABULAR:
        pytest.skip("a table stays on the CPU")

    def run(device):
        env = Probes(continuous)
        return weights(train(small_agent(name, env, device=device), env, 64))

    torch.testing.assert_close(run("cuda"), run("cpu"), rtol=1e-3, atol=1e-3)
