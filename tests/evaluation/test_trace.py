import csv
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from rltool.errors import UsageError
from rltool.trainers.evaluation.judging import evaluate
from tests.envs.team_fakes import Team
from tests.evaluation import judged


def traced(policy, env=None, **settings):
    result = evaluate(policy, env, trace="steps.csv", **settings)
    with Path("steps.csv").open(newline="", encoding="utf-8") as file:
        return result, list(csv.DictReader(file))


def test_every_step_is_there_exactly_with_the_final_observation_and_late_keys():
    shop = {"id": judged.Shop, "metrics": {"time": "sum"}}
    _, rows = traced(lambda _: {"supplier": 3, "amount": [0.1]}, shop, episodes=2)
    assert rows[-1] == {
        "episode": "1",
        "step": "2",
        "observation.=clock": repr(1.7e9 + 2 / 3),
        'observation.a,"b"[0]': "2",
        "action.amount[0]": "0.1",
        "action.supplier": "3",
        "reward": repr(0.1 * 3),
        "terminated": "True",
        "truncated": "False",
        "next_observation.=clock": repr(1.7e9 + 1),
        'next_observation.a,"b"[0]': "3",
        "info.time": "3.0",
        "info.=late,\nkey": "0.1",
    }
    assert [row["info.=late,\nkey"] for row in rows] == ["", "", "0.1"] * 2


def test_a_checkpoints_trace_holds_the_actions_that_the_env_got(train):
    train("Dial", env={"kwargs": {"reach": 5}}, run_dir="run")
    result, rows = traced("run", episodes=1, deterministic=False)
    luck = traced(lambda _: 0, {"id": judged.Dial}, episodes=1)[1]
    for row, other in zip(rows, luck, strict=True):
        assert float(row["reward"]) == float(other["reward"]) + float(row["action[0]"])
    assert result.returns == evaluate("run", episodes=1, deterministic=False).returns


def test_the_cap_truncates_and_masks_are_kept():
    _, rows = traced("random", judged.Masked, episodes=1, max_episode_steps=2)
    assert [(row["truncated"], row["action_mask[1]"]) for row in rows] == [
        ("False", "0"),
        ("True", "1"),
    ]


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_a_vector_envs_copies_give_just_the_episodes_that_were_scored(mode):
    def make():
        copies = [lambda: gymnasium.make("CartPole-v1")] * 3
        return gymnasium.vector.SyncVectorEnv(copies, autoreset_mode=mode)

    result, rows = traced(lambda observation: int(observation[2] > 0), make, episodes=5)
    assert len(rows) == sum(result.lengths)
    for episode, length in enumerate(result.lengths):
        own = [row for row in rows if row["episode"] == str(episode)]
        assert [row["terminated"] for row in own] == ["False"] * (length - 1) + ["True"]
        assert [x["observation[2]"] for x in own[1:]] == [
            x["next_observation[2]"] for x in own[:-1]
        ]
        assert abs(float(own[-1]["next_observation[2]"])) > 0.2


def test_a_team_has_a_row_for_each_agent_under_a_name_that_is_no_formula():
    _, rows = traced(
        "random", lambda: Team(**{"=a": judged.Luck(), "b": judged.Wide()}), episodes=1
    )
    found = [(row["agent"], row["observation[1]"], row["info.t"]) for row in rows[-2:]]
    assert found == [("'=a", "", "3.0"), ("b", "0.0", "3.0")]


def test_only_an_untouched_trace_is_replaced():
    for episodes in (2, 1):
        assert len(traced("random", judged.Luck, episodes=episodes)[1]) == 3 * episodes
    edited = Path("steps.csv").read_bytes().replace(b"False", b"True", 1)
    Path("steps.csv").write_bytes(edited)
    with pytest.raises(UsageError, match="so it is kept"):
        traced("random", judged.Luck)
    assert Path("steps.csv").read_bytes() == edited


def test_an_image_is_refused_before_the_first_step():
    class Camera(judged.Luck):
        observation_space = gymnasium.spaces.Box(0, 255, (1000, 1000, 3), np.uint8)

        def reset(self, *, seed=None, options=None):
            pytest.fail("The env was played.")

    with pytest.raises(UsageError, match=r"up to 2,000 .* has 3,000,000"):
        traced("random", Camera)
    assert not list(Path().iterdir())


def test_endless_info_keys_are_named_and_left_out(caplog):
    class Chatty(judged.Luck):
        def step(self, action):
            return *super().step(action)[:4], {f"{self.time}-{n}": n for n in range(1000)}

    _, rows = traced("random", Chatty, episodes=1)
    assert (rows[1]["info.2-999"], "info.3-0" in rows[2]) == ("999.0", False)
    assert "'3-0' and the keys that came after it are left out" in caplog.text
