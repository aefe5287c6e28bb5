import gymnasium
import numpy as np
import pytest

from rltool.agents import PPO
from rltool.envs import EnvSettings, make_env
from rltool.envs.info_batches import as_batch
from rltool.trainers import StepTrainer
from tests.api.kit import Payer


class Telling(Payer):
    def step(self, action):
        *result, _ = super().step(action)
        return *result, {"steps": self.steps, "deep": {"at": np.ones(2)}}


def spread():
    return make_env(EnvSettings(id=f"{__name__}:Telling", num_envs=2, processes=2))


@pytest.mark.parametrize(
    "make",
    [lambda: [Telling(), Telling()], spread, lambda: gymnasium.vector.SyncVectorEnv([Telling] * 2)],
    ids=["list", "workers", "vector"],
)
def test_each_copy_gives_the_info_of_its_step_also_at_an_end(make):
    agent = PPO(Payer.observation_space, Payer.action_space, num_envs=2, backend="eager")
    trainer = StepTrainer(make(), agent, {"timesteps": 100})
    with trainer.env:
        for step in (trainer.train, trainer.eval):
            infos = [step()[-1] for _ in range(5)]
            assert [info["steps"].tolist() for info in infos] == [[n, n] for n in range(1, 6)]
            assert infos[-1]["deep"]["at"].shape == (2, 2)


def test_a_batch_marks_the_copies_that_gave_a_key_and_loses_no_fraction():
    batch = as_batch([{"cost": 1, "name": "a"}, {}, {"cost": 0.5}])
    assert {key: value.tolist() for key, value in batch.items()} == {
        "cost": [1, 0, 0.5],
        "_cost": [True, False, True],
        "name": ["a", None, None],
        "_name": [True, False, False],
    }
