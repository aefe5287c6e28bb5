"""The native backend makes the updates that eager PyTorch makes."""

import copy

import numpy as np
import pytest
import torch
from gymnasium import spaces

from rltool.backends.trees import map_arrays
from rltool.models import gaussian_model
from rltool.rollouts import collect_rollouts
from tests.agents.kit import small_agent, weights
from tests.envs.fakes import Echo, Picky

BOX = spaces.Box(-2, 2, (3,))
ACTIONS = {
    "categorical": spaces.Discrete(3),
    "multi-categorical": spaces.MultiDiscrete([2, 3]),
    "bernoulli": spaces.MultiBinary(3),
    "gaussian": BOX,
}
FRAMES = {"_target_": "rltool.memories.FrameMemory", "history_len": 3, "max_size": 200}


class Paying(Echo):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.np_random.normal(3, 2), *rest


def multivariate():
    torch.manual_seed(0)
    policy = gaussian_model(torch.nn.Linear(2, 3), BOX, multivariate=True)
    return {"models": {"policy": policy, "value": torch.nn.Linear(2, 1)}}


ON_POLICY = {
    **{
        f"{head}-{scalers}": ("PPO", ACTIONS[head], {"preprocessor": scalers})
        for head in ACTIONS
        for scalers in ("none", "standard")
    },
    **{
        cell: ("PPO", BOX, {"model": {"_target_": f"rltool.models.{cell}", "size": 8}})
        for cell in ("LSTM", "GRU", "RNN")
    },
    "shared": (
        "PPO",
        BOX,
        {"shared_network": True, "value_clip_range": 0.1, "entropy_weight": 0.1},
    ),
    "shared-recurrent": ("PPO", None, {"shared_network": True, "recurrent": True}),
    "masked": ("PPO", "masked", {"entropy_weight": 0.1}),
    "masked-recurrent": ("PPO", "masked", {"recurrent": True}),
    "gsde": ("PPO", BOX, {"gsde_steps": 4}),
    "multivariate": ("PPO", BOX, multivariate()),
    "batch-norm": ("PPO", BOX, {"model": {"hidden": [16], "norm": "batch"}}),
    "layer-norm-residual": ("PPO", BOX, {"model": {"norm": "layer", "residual_blocks": 1}}),
}
CASES = ON_POLICY | {
    "rpo": ("RPO", BOX, {}),
    # With the default lambda, one bias is so sensitive to rounding that eager differs from itself.
    "a2c": ("A2C", None, {"gae_lambda": 1.0, "learning_rate": 1e-3}),
    "trpo": ("TRPO", None, {"line_search_steps": 1, "max_kl": 1e-8}),
    "cem": ("CEM", None, {}),
    "dqn": ("DQN", ACTIONS["multi-categorical"], {"preprocessor": "standard"}),
    "ddqn": ("DDQN", "masked", {"dueling": True, "tau": 0.1, "memory": {"priorities": True}}),
    "dqn-frames": ("DQN", None, {"memory": FRAMES}),
    "ddpg": ("DDPG", BOX, {}),
    "td3": ("TD3", BOX, {}),
    "sac": ("SAC", BOX, {}),
    "sac-gsde": ("SAC", BOX, {"gsde_steps": 4}),
    "sac-categorical": ("SAC", BOX, {"critic_head": "categorical", "value_range": [-9, 9]}),
    "tqc": ("TQC", BOX, {}),
    "crossq": ("CrossQ", BOX, {}),
    "xqc": ("XQC", BOX, {}),
    "dqn-quantile": ("DQN", None, {"critic_head": "quantile", "weight_decay": 0.1}),
    "rainbow": ("Rainbow", "masked", {}),
    "qrdqn": ("QRDQN", ACTIONS["multi-categorical"], {}),
    "pqn": ("PQN", "masked", {"dueling": True}),
    "pqn-recurrent": ("PQN", None, {"recurrent": True}),
}


def start(case, backend, **more):
    name, actions, options = CASES[case]
    env = Picky() if isinstance(actions, str) else Paying(action_space=actions, length=7)
    return small_agent(name, env, backend=backend, **copy.deepcopy(options) | more), env


@pytest.mark.parametrize("case", CASES)
def test_weights_after_five_updates(case):
    results = []
    for backend in ("eager", "native"):
        agent, env = start(case, backend)
        before = weights(agent)
        while agent.updates < 5:
            collect_rollouts(agent, env)
            agent.learn()
        assert agent.backend.name == backend
        assert not torch.equal(weights(agent), before)
        results.append(weights(agent))
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("backend", ["eager", "native"])
@pytest.mark.parametrize("case", ON_POLICY)
def test_the_ratio_is_one_before_the_first_gradient_step(case, backend):
    agent, env = start(case, backend, learning_rate=1e-2)
    for _ in range(2):  # so that weights, scalers and carries have all moved
        collect_rollouts(agent, env)
        agent.learn()
    collect_rollouts(agent, env, 27)
    (epoch,) = agent.shuffled_epochs(agent.take_rollout()[0], agent.minibatches(), 1)
    batch = map_arrays(lambda minibatches: torch.as_tensor(minibatches[0]), epoch)
    with torch.no_grad():
        output, value = agent.forward(batch)
        log_prob, entropy = agent.assess(output, batch)
    real = batch.mask > 0
    assert real.sum() == 27
    np.testing.assert_allclose((log_prob - batch.log_prob).exp()[real], 1, atol=1e-5)
    torch.testing.assert_close(value[real], batch.value[real], rtol=1e-4, atol=1e-5)
    assert entropy.isfinite().all()
