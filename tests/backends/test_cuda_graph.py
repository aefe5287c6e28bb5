"""CUDA graphs: on a GPU if there is one, and always with a stand-in that replays on the CPU."""

import copy

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

from rltool.agents import PPO
from rltool.backends import cuda_graph, make_backend
from rltool.backends.trial_call import try_call
from rltool.envs import wrap_env
from rltool.errors import UsageError
from rltool.policy import placement
from rltool.trainers import SequentialTrainer, train
from rltool.trainers.setup.overview import describe_run
from tests.agents.kit import learn_rounds, small_agent, weights
from tests.agents.test_backends_agree import BOX, CASES, Paying, start
from tests.envs.forms import NO_GPU
from tests.gpu.pretend import pretend_capture

CPU = torch.device("cpu")


@pytest.fixture
def captures(monkeypatch):
    """Lets cuda_graph run on the CPU, and lists what it captures."""
    made = []

    def capture(call, device):
        made.append(call)
        return pretend_capture(call, device)

    def make(name, device, obstacle=None):
        if name == "cuda_graph" and obstacle is None:
            return cuda_graph.CudaGraphBackend(device)
        return make_backend(name, device, obstacle)

    monkeypatch.setattr(cuda_graph, "capture", capture)
    monkeypatch.setattr(placement, "make_backend", make)
    return made


def assert_learns_as_eager(make, device, **tolerance):
    results = []
    for backend in ("eager", "cuda_graph"):
        agent, env = make(backend, device=device)
        while agent.updates < 5:
            learn_rounds(agent, env, 1)
        assert agent.backend.name == backend
        results.append(weights(agent))
    torch.testing.assert_close(*results, **tolerance)
    return agent, env


def with_images(backend, device):
    env = Paying(spaces.Box(0, 255, (8, 8, 3), np.uint8), length=7)
    return small_agent("PPO", env, backend=backend, device=device), env


@pytest.mark.parametrize("case", [*CASES, "cnn"])
def test_no_agent_reads_a_value_back_or_changes_a_shape(case, captures):
    make = with_images if case == "cnn" else lambda *given, **more: start(case, *given, **more)
    agent, env = assert_learns_as_eager(make, "cpu", rtol=0, atol=0)
    learn_rounds(agent, env, 3)
    assert 2 <= len(captures) <= 5  # acting, learning, and up to three ways of valuing


@NO_GPU
@pytest.mark.parametrize("case", [*CASES, "cnn"])
def test_on_a_gpu(case):
    make = with_images if case == "cnn" else lambda *given, **more: start(case, *given, **more)
    agent, _ = assert_learns_as_eager(make, "cuda", rtol=1e-3, atol=1e-5)
    assert agent.memory["reward"].is_cuda


@pytest.mark.parametrize("name", ["PPO", "A2C", "TD3", "SAC", "TQC", "CrossQ", "XQC"])
def test_metrics_are_read_only_when_they_are_logged(name, captures):
    env = Paying(action_space=BOX, length=7)
    agent = small_agent(name, env, backend="cuda_graph", device="cpu")
    assert isinstance(
        learn_rounds(agent, env, 1 if name in ("PPO", "A2C") else 34)["loss/total"], torch.Tensor
    )
    with torch.no_grad():
        next(agent.models[agent.roles[1]].parameters()).fill_(torch.nan)
    blank = np.zeros((1, *env.observation_space.shape), np.float32)
    acted = agent.act((blank,), np.ones(1, bool))
    agent.act = lambda *_: acted  # so that the env meets no NaN first
    with pytest.raises(UsageError, match="Training diverged"):
        SequentialTrainer(env, agent, {"timesteps": agent.timesteps + 200}).train()


def test_a_whole_run_logs_numbers(captures, tmp_path):
    config = {"backend": "cuda_graph", "device": "cpu", "run_dir": str(tmp_path)}
    config |= {"agent": {"learn_step": 8, "epochs": 1}, "trainer": {"timesteps": 128}}
    assert train(config)["backend"] == "cuda_graph"
    assert '"loss/total": ' in (tmp_path / "metrics.jsonl").read_text()


UNFIT = {
    "item": (lambda x: x * x.sum().item(), "back into Python"),
    "branch": (lambda x: x if x.sum() > 0 else -x, "back into Python"),
    "tolist": (lambda x: x * x.tolist()[0], "back into Python"),
    "mask": (lambda x: x[x > 1], "mask"),
    "nonzero": (torch.nonzero, "shape depends"),
    "random": (torch.rand_like, "random numbers"),
    "upload": (lambda x: x + torch.tensor([1.0, 2, 3]), "Python's or NumPy's numbers"),
    "argument": (lambda x: x.mul_(1), "arguments in place"),
}


@pytest.mark.parametrize("name", UNFIT)
def test_what_a_graph_cannot_replay_is_refused_and_leaves_no_trace(name):
    (operation, cause), calls = UNFIT[name], torch.zeros(())
    step = cuda_graph.CudaGraphBackend(CPU).compile(lambda x: (calls.add_(1), operation(x)))
    with pytest.raises(UsageError, match=cause):
        step(torch.tensor([3.0, 1.0, 2.0]))
    assert calls == 0


def test_attention_without_dropout_is_not_random_and_batch_statistics_are_state():
    norm, x = torch.nn.BatchNorm1d(2), torch.randn(1, 1, 4, 2)
    attend = torch.nn.functional.scaled_dot_product_attention
    try_call(lambda x: (attend(x, x, x), norm(x[0, 0] + 5)), [x])
    assert not norm.running_mean.any()


def test_state_that_moves_is_followed_and_a_copy_has_its_own(captures):
    env = Paying(length=7)
    agent = small_agent("PPO", env, backend="cuda_graph", device="cpu")
    learn_rounds(agent, env, 1)
    twin, before = copy.deepcopy(agent), weights(agent)
    learn_rounds(twin, Paying(length=7), 1)
    assert torch.equal(weights(agent), before)
    assert not torch.equal(weights(twin), before)

    weight = torch.ones(2)
    step = cuda_graph.CudaGraphBackend(CPU).compile(lambda x: (x * weight,))
    step(torch.ones(2))
    weight.data = torch.full((2,), 3.0)
    assert step(torch.ones(2))[0].tolist() == [3, 3]


def test_it_needs_a_gpu_and_auto_never_chooses_it():
    with pytest.raises(UsageError, match="needs a GPU"):
        make_backend("cuda_graph", CPU)
    assert make_backend("auto", torch.device("cuda")).name == "eager"


def test_auto_keeps_a_small_network_off_the_gpu_and_says_so(monkeypatch, tmp_path):
    env = wrap_env(gymnasium.make("CartPole-v1"))
    agent = PPO(env.observation_space, env.action_space)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    large = torch.nn.Linear(1000, 1000)
    assert placement.choose_device("auto", agent.policy, "auto") == CPU
    assert placement.choose_device("auto", large, "native") == CPU
    assert placement.choose_device("auto", large, "auto", "bfloat16") == CPU
    assert placement.choose_device("auto", large, "auto").type == "cuda"
    assert placement.choose_device("auto", agent.policy, "cuda_graph").type == "cuda"
    config = {"env": {"id": "CartPole-v1"}, "eval_env": {}, "device": "auto"}
    lines = describe_run({"ppo": agent}, env, config, tmp_path)
    assert "device=cuda" in lines["device"]
