"""How often a step waits for the device."""

import gymnasium
import pytest
import torch

from rltool.envs import wrap_env
from rltool.errors import UsageError
from rltool.rollouts.collector import Collector
from tests.agents.kit import small_agent
from tests.agents.probes import Spot
from tests.gpu.simulator import Simulator


def waits_of_each_step(gpu, agent, env, steps):
    collector, counts, episodes = Collector(env, agent), [], []
    collector.collect(1)  # This one captures.
    for _ in range(steps):
        with gpu.counting_waits() as waits:
            episodes += collector.collect(1)
        counts.append(waits)
    return counts, episodes


@pytest.mark.parametrize("backend", ["cuda_graph", "eager"])
@pytest.mark.parametrize(
    ("name", "rows", "options"),
    [
        ("PPO", 4096, {}),
        ("PPO", 4, {"mode": "NextStep"}),
        ("PPO", 4, {"mode": "Disabled"}),
        ("PPO", 4, {"masks": True}),
        ("SAC", 4, {}),
        ("DQN", 4, {"masks": True, "mode": "NextStep"}),
    ],
)
def test_a_gpu_env_waits_twice_however_many_rows_end(gpu, name, rows, options, backend):
    env = wrap_env(Simulator(rows, **options))
    env.reduce_metrics({} if options.get("mode") == "Disabled" else {"cost": "sum"})
    agent = small_agent(name, env, device="cuda", backend=backend)
    counts, episodes = waits_of_each_step(gpu, agent, env, 4)
    assert list(map(len, counts)) == [2] * 4, counts
    assert [each[:3] for each in episodes] == [(row, 6.0, 3) for row in range(rows)]
    cost = 3 * 2 + 6 if env.reduced_metrics else 2 + 3
    assert episodes[2].numbers == {"cost": cost, "log/mean": 3}
    assert agent.memory["next_observation"][2, 3].tolist() == [3, 3]
    assert len(agent.memory) == rows * (4 if options.get("mode") == "NextStep" else 5)


@pytest.mark.parametrize("backend", ["cuda_graph", "eager"])
@pytest.mark.parametrize(
    ("name", "make", "options", "expected"),
    [
        ("PPO", lambda: gymnasium.make("CartPole-v1", max_episode_steps=3), {}, 1),
        ("PPO", Spot, {}, 1),
        ("SAC", lambda: gymnasium.make("Pendulum-v1"), {"learning_starts": 2}, 1),
        (
            "DQN",
            Spot,
            {
                "memory": {
                    "_target_": "rltool.memories.FrameMemory",
                    "max_size": 9,
                    "history_len": 2,
                }
            },
            2,
        ),
    ],
)
def test_a_cpu_env_waits_for_its_action(gpu, name, make, options, expected, backend):
    env = wrap_env([make(), make()])
    agent = small_agent(name, env, device="cuda", backend=backend, **options)
    counts, _ = waits_of_each_step(gpu, agent, env, 4)
    assert list(map(len, counts)) == [expected] * 4, counts


def test_a_fault_on_the_device_is_named_by_copy_and_step(gpu):
    env = wrap_env(simulator := Simulator())
    env.reset(0)
    env.step(action := torch.zeros(4, 1))
    simulator.counts[2] = torch.nan
    with pytest.raises(UsageError, match="env 2 at step 2"):
        env.step(action)
