"""Whole runs on a GPU."""

from contextlib import ExitStack
from unittest.mock import patch

import pytest
import torch

import rltool
from rltool.agents import PPO
from rltool.cli import main
from rltool.envs import wrap_env
from rltool.errors import UsageError
from rltool.memories import RandomMemory
from rltool.trainers import evaluate_checkpoint, train
from tests.agents.kit import learn_rounds
from tests.gpu.pretend import PretendGpu
from tests.gpu.simulator import Simulator
from tests.resume.kit import assert_same_run, cut_short, tiny
from tests.resume.test_exact import CASES, config_of

# A table stays on the CPU.
ON_A_GPU = [name for name in CASES if name not in ("q_learning", "sarsa")]
_BY_AGENT = {CASES[name]["agent"]["_target_"]: name for name in reversed(ON_A_GPU)}
EACH_AGENT = [*_BY_AGENT.values(), "ppo cnn"]
QUICK = ["ppo cnn", "dqn prioritized", "sac", "pqn gru", "bc"]
SIMULATOR = {"id": "tests.gpu.simulator:Simulator", "num_envs": 2}


def train_resume_and_evaluate(name, folder, **options):
    whole = train(config_of(name, folder / "whole", **options))
    train({"resume": cut_short(folder / "whole", folder / "cut")})
    assert_same_run(folder / "cut", folder / "whole")
    if "agents" not in whole:
        played = evaluate_checkpoint(folder / "whole", episodes=1, max_episode_steps=20)
        assert played.mean_return == pytest.approx(whole["mean_return"], rel=1e-2, abs=1e-2)
    return whole


@pytest.mark.parametrize(
    ("name", "backend"),
    [
        pytest.param(name, backend, marks=[pytest.mark.slow] * (name not in quick))
        for backend, quick in {"cuda_graph": QUICK, "eager": ["ppo"]}.items()
        for name in ON_A_GPU
    ],
)
def test_every_agent_trains_resumes_and_is_evaluated(gpu, name, backend, tmp_path):
    if name == "parallel" and isinstance(gpu, PretendGpu):
        pytest.skip("the pretend GPU serves one thread")
    summary = train_resume_and_evaluate(name, tmp_path, device="cuda", backend=backend)
    for each in summary["agents"].values() if "agents" in summary else [summary]:
        assert (each["device"], each["backend"]) == ("cuda:0", backend)


@pytest.mark.slow
@pytest.mark.parametrize("name", EACH_AGENT)
def test_every_agent_is_exported_from_a_gpu(gpu, name, tmp_path):
    train(config_of(name, tmp_path / "run", device="cuda", backend="cuda_graph"))
    whom = ["agent=left"] * (name in ("ippo", "mappo"))
    words = ["export", f"checkpoint={tmp_path}/run", f"output={tmp_path}/p.onnx", *whom]
    with ExitStack() as stack:
        if isinstance(gpu, PretendGpu):  # PyTorch's exporter would reach for the driver.
            stack.enter_context(patch("torch.cuda.is_available", lambda: False))
            stack.enter_context(torch._C.DisableTorchFunction())
            stack.enter_context(torch.utils._python_dispatch._disable_current_modes())
        assert main(words) == 0  # An export compares its own actions with the policy's.


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name not in ("ppo cnn", "xqc")))
        for name in EACH_AGENT
    ],
)
def test_apples_gpu_gets_no_float64(name, tmp_path):
    with PretendGpu("mps").installed():
        summary = train_resume_and_evaluate(name, tmp_path, device="mps", backend="auto")
    assert (summary["device"], summary["backend"]) == ("mps:0", "eager")


@pytest.mark.parametrize(
    ("options", "device"),
    [
        ({"backend": "auto"}, "cuda:0"),
        ({"backend": "auto", "device": "cpu"}, "cpu"),
        pytest.param({"backend": "eager", "device": "cpu"}, "cpu", marks=pytest.mark.slow),
        ({"backend": "native"}, "cpu"),
    ],
)
def test_the_policy_follows_a_gpu_env_and_its_actions_always_do(gpu, options, device, tmp_path):
    summary = train(tiny(tmp_path / "whole", env=SIMULATOR, **options))
    assert (summary["device"], summary["mean_return"]) == (device, 6)
    train({"resume": cut_short(tmp_path / "whole", tmp_path / "cut")})
    assert_same_run(tmp_path / "cut", tmp_path / "whole")
    assert evaluate_checkpoint(tmp_path / "whole", episodes=2).mean_return == 6
    policy = rltool.load_policy(tmp_path / "whole")
    assert rltool.evaluate(policy, SIMULATOR["id"], episodes=1).mean_return == 6
    assert policy.sample([0, 0]).shape == (1,)


@pytest.mark.slow
def test_a_baseline_and_a_check_play_a_gpu_env(gpu, capsys):
    assert main(["eval", "policy=random", f"env={SIMULATOR['id']}", "episodes=2"]) == 0
    assert main(["check", f"env={SIMULATOR['id']}"]) == 0


def test_minibatches_and_chunks_follow_the_rollout():
    env = wrap_env(Simulator(4096, length=5, place="cpu"))
    options = {"num_envs": 4096, "backend": "eager", "model": {"hidden": [4]}, "epochs": 1}
    agent, calls = PPO(env.observation_space, env.action_space, **options), []
    agent.critic.register_forward_hook(lambda *_: calls.append(torch.is_grad_enabled()))
    learn_rounds(agent, env, 1)
    assert (agent.settings.batch_size, agent.updates) == (2048, 32)
    assert calls.count(False) == 16 + 4  # the steps, three time limits, and the rollout's end
    spaces = env.observation_space, env.action_space
    assert PPO(*spaces, num_envs=8).settings.batch_size == 64
    assert PPO(*spaces, num_envs=8, minibatches=4).settings.batch_size == 256
    with pytest.raises(UsageError, match="each fix the other"):
        PPO(*spaces, minibatches=4, batch_size=8)


def test_a_memory_must_fit_into_what_is_free():
    with PretendGpu().installed() as gpu:
        memory, gpu.free_bytes = RandomMemory(100_000, device="cuda"), 10**6
        memory.create_tensor("reward", (2,))
        memory.add({"reward": torch.ones(1, 2)})
        gpu.free_bytes = 100_000
        memory.check_fits()  # It holds 0.9 MB already.
        memory.create_tensor("more")
        with pytest.raises(UsageError, match=r"take 1\.3 MB, and the GPU has 1\.0 MB free"):
            memory.check_fits()


def test_the_pretend_gpu_refuses_and_waits_as_a_real_one_does(gpu):
    there = torch.ones(3, device="cuda")
    with pytest.raises(RuntimeError, match="same device"):
        there + torch.ones(3)
    with pytest.raises(TypeError, match="to numpy"):
        there.numpy()
    for operation, expected in [
        (lambda: (there * 2).sum(), 0),
        (lambda: there.__setitem__(there > 5, 0), 0),
        (there.sum().item, 1),
        (there.tolist, 1),
        (lambda: there[there > 0], 1),
        (lambda: there[[0, 1]], 1),
        (lambda: torch.ones(3).to("cuda"), 1),
    ]:
        with gpu.counting_waits() as waits:
            operation()
        assert len(waits) == expected
