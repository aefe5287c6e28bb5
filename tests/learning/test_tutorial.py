"""The tutorial's claim, on seeds that played no part in choosing its settings."""

from pathlib import Path

import pytest

import rltool

pytestmark = pytest.mark.slow

FILE = Path(__file__).parents[2] / "examples/inventory.py"


@pytest.mark.parametrize("seed", [111, 112])
def test_ppo_beats_the_rule_on_days_that_it_never_saw(seed, tmp_path):
    words = f"env={FILE}:Shop", "eval_env.kwargs.days=validation", "agent.gamma=0.8"
    run = rltool.train(*words, seed=seed, run_dir=tmp_path / "run", quiet=True)
    test_days = {"id": f"{FILE}:Shop", "kwargs": {"days": "test"}}
    trained = rltool.evaluate(run.path / "best", test_days, episodes=50)
    rule = rltool.evaluate(f"{FILE}:rule", test_days, episodes=50)
    assert trained.mean_return > 1.04 * rule.mean_return > 1000
