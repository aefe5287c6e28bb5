import sys
from pathlib import Path

import onnx
import pytest


def test_it_reports_the_file_and_replaces_only_an_earlier_export(train, rltool):
    train("run_dir=run", "env.wrappers=[{_target_:mine.Bonus,amount:2}]")
    for _ in range(2):
        out = rltool("export", "checkpoint=run", "output=new/policy.pt2").out
        assert "obs: float32[batch, 1]" in out and "action: int64[batch]" in out
        assert "mine.Bonus(amount=2)" in out
        assert "largest difference from the policy is 0 " in out
    Path("other.onnx").write_text("someone's work")
    rltool("export", "checkpoint=run", "output=other.onnx").assert_refused("so it is kept")
    assert Path("other.onnx").read_text() == "someone's work"


@pytest.mark.parametrize(
    ("arguments", "fact"),
    [
        ("", "checkpoint=RUN_DIR"),
        ("checkpoint=missing", "output=policy.onnx"),
        ("checkpoint=missing output=policy.pt", ".onnx or .pt2"),
        ("checkpoint=missing output=mine.py/policy.onnx", "Cannot write"),
        ("checkpoint=missing output=p.onnx trust=no", "trust must be true or false"),
        ("checkpoint=missing output=p.onnx opset=14", "from 15 to 23"),
        ("checkpoint=missing output=p.onnx opset=new", "opset must be"),
        ("checkpoint=missing output=p.pt2 opset=15", "for an .onnx file"),
        ("checkpoint=missing output=p.onnx inputs=int8", "float32"),
        ("checkpoint=missing output=p.onnx env=CartPole-v1", "no setting 'env'"),
    ],
)
def test_a_mistake_is_refused_before_the_checkpoint_is_opened(rltool, arguments, fact):
    rltool("export", *arguments.split()).assert_refused(fact)


@pytest.mark.slow
def test_the_opset_and_the_dtypes_are_chosen(train, rltool):
    train("run_dir=run", "env=FrozenLake-v1")
    export = "export", "checkpoint=run"
    assert "obs: float32[batch]" in rltool(*export, "output=p.onnx", "opset=15").out
    assert onnx.load("p.onnx").opset_import[0].version == 15
    assert "obs: int64[batch]" in rltool(*export, "output=p.onnx").out
    assert "obs: int64[batch]" in rltool(*export, "output=p.pt2").out


def test_what_does_not_apply_and_what_is_missing_are_named(train, rltool, monkeypatch):
    train("run_dir=run")
    export = ("export", "checkpoint=run", "output=policy.onnx")
    rltool(*export, "agent=one").assert_refused("this is one agent")
    rltool(*export, "vec_normalize=stats.pkl").assert_refused("its own scaler")
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    rltool(*export).assert_refused("onnxscript", "'.[export]'")


def test_one_agent_of_a_team_is_chosen_by_name(rltool):
    team = ("env=mpe2.simple_speaker_listener_v4:parallel_env", "agent=ippo", "backend=eager")
    small = (
        "trainer.timesteps=8",
        "agent.learn_step=8",
        "env.num_envs=1",
        "trainer.eval_episodes=1",
    )
    assert rltool("train", *team, *small, "run_dir=run").status == 0
    export = ("export", "checkpoint=run", "output=policy.pt2")
    rltool(*export).assert_refused("agent=NAME", "speaker_0, listener_0")
    rltool(*export, "agent=listener").assert_refused("Did you mean listener_0")
    assert "obs: float32[batch, 11]" in rltool(*export, "agent=listener_0").out
    assert "speaker_0" in rltool("eval", "checkpoint=run", "episodes=1", "video=team.gif").out
