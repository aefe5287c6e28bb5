"""Simulators that allow one env a process."""

import pytest

from rltool.cli import main
from rltool.errors import UsageError
from rltool.trainers import train
from tests.envs.fakes import Counter
from tests.envs.stand_ins import IsaacLabEnv
from tests.envs.team_fakes import Hands
from tests.resume.kit import curves_of, tiny

SIMULATORS = {
    "isaaclab": ("ppo", "isaac_loaders.load_isaaclab_env", lambda n: IsaacLabEnv([Counter] * n)),
    "bidexhands": ("mappo", "bidexhands.load_bidexhands_env", Hands),
}


@pytest.mark.parametrize("family", SIMULATORS)
def test_one_env_is_made_and_evaluated_at_the_end(family, tmp_path, monkeypatch):
    agent, loader, make = SIMULATORS[family]
    made = []

    def load(task_name, num_envs=None):
        made.append(num_envs)
        return make(num_envs)

    monkeypatch.setattr(f"rltool.envs.adapters.{loader}", load)
    words = [f"agent={agent}", f"env={family}/Task", "env.num_envs=2", "agent.learn_step=5"]
    assert (
        main(["train", *words, "backend=eager", "trainer.timesteps=40", f"run_dir={tmp_path}"]) == 0
    )
    assert made == [2]
    assert main(["train", f"resume={tmp_path}", "trainer.timesteps=80"]) == 0
    assert made == [2, 2]
    assert [line["timesteps"] for line in curves_of(tmp_path) if "eval/return" in line] == [40, 80]


def test_evaluations_on_the_way_are_refused_before_the_simulator_starts(tmp_path):
    with pytest.raises(UsageError, match=r"trainer\.eval_interval needs .* one env only"):
        train(tiny(tmp_path, env={"id": "isaaclab/Task"}))
