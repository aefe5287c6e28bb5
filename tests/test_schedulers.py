import pytest
import torch
from torch.optim import lr_scheduler

from rltool.errors import UsageError
from rltool.schedulers import Constant, Cosine, KLAdaptive, Linear, Settling
from tests.agents.kit import learn_rounds, small_agent
from tests.envs.fakes import Echo


def rates(scheduler, rounds=4):
    env = Echo()
    agent = small_agent("PPO", env, scheduler=scheduler, learning_rate=0.01)
    agent.budget = 4 * agent.learn_step
    found = []
    for _ in range(rounds):
        logged = learn_rounds(agent, env, 1)["train/learning_rate"]
        assert agent.optimizer.learning_rate.item() == pytest.approx(logged)
        found.append(logged * 100)
    return found


@pytest.mark.parametrize(
    ("scheduler", "expected"),
    [
        (Constant, [1, 1, 1, 1]),
        (Linear, [1, 0.75, 0.5, 0.25]),
        (Linear(final_factor=0.5, timesteps=64), [1, 0.75, 0.5, 0.5]),
        (Settling, [1, 1, 1, 0.5]),
        (Settling(hold=0.2), [1, 0.9375, 0.625, 0.3125]),
        (Settling(hold=1), [1, 1, 1, 1]),
        (Cosine, [1, 0.853553, 0.5, 0.146447]),
        ({"_target_": lr_scheduler.StepLR, "step_size": 2, "gamma": 0.1}, [1, 1, 0.1, 0.1]),
        (
            {"_target_": "torch.optim.lr_scheduler.LambdaLR", "lr_lambda": lambda n: n + 1},
            [1, 2, 3, 4],
        ),
    ],
)
def test_rates(scheduler, expected):
    assert rates(scheduler) == pytest.approx(expected, rel=1e-5)


def test_by_default_a_loop_that_goes_on_past_the_budget_still_learns():
    assert rates(None, rounds=6) == pytest.approx([1, 1, 1, 0.5, 1, 1])


@pytest.mark.parametrize(
    ("start", "kl", "rate"),
    [
        (3e-3, 0.017, 2e-3),
        (3e-3, 0.016, 3e-3),
        (3e-3, 0.004, 3e-3),
        (3e-3, 0.003, 4.5e-3),
        (9e-3, 0, 1e-2),
        (1e-6, 1, 1e-6),
    ],
)
def test_kl_adaptive(start, kl, rate):
    scheduler = KLAdaptive()
    scheduler.start(start)
    scheduler.observe({"policy/kl": kl})
    assert scheduler.rate == pytest.approx(rate)


def test_a_schedule_over_the_run_needs_to_know_its_length():
    env = Echo()
    with pytest.raises(UsageError, match=r"Linear\(timesteps=...\)"):
        learn_rounds(small_agent("PPO", env, scheduler=Linear), env, 1)


def test_a_torch_schedulers_wrong_argument_is_named():
    with pytest.raises(UsageError, match="Did you mean step_size"):
        rates({"_target_": torch.optim.lr_scheduler.StepLR, "stepsize": 2})
