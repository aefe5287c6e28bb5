"""A baseline's score, kept as a run that has trained for no time, for `compare` and `runs`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rltool import __version__
from rltool.metrics import evaluation_tag
from rltool.runs import RunDirectory
from rltool.runs.listing import short_name
from rltool.trainers.evaluation.contestants import Baseline, Rule
from rltool.trainers.evaluation.evaluator import Evaluation


def write_baseline_run(
    folder: str | Path,
    baseline: Baseline,
    result: Evaluation,
    max_episode_steps: int | None,
    labels: Mapping[str, Any],
) -> None:
    target = baseline.target
    played = {"eval_episodes": len(result.returns), "eval_max_episode_steps": max_episode_steps}
    config = {"policy": target, "seed": result.seed, **baseline.config, "trainer": played, **labels}
    with RunDirectory(folder, config) as run:
        if isinstance(baseline, Rule):
            run.remember_code_of(baseline.rule)
        scores = {evaluation_tag(name): mean for name, mean in result.metrics.items()}
        run.log(0, scores | {"time/train_s": 0.0})
        run.write_summary(
            {
                "status": "completed",
                "baseline": short_name(target),
                "run_dir": str(run.path),
                "timesteps": 0,
                "updates": 0,
                "train_s": 0.0,
                "steps_per_s": 0.0,
                "backend": "none",
                "seed": result.seed,
                **result.scores(),
                "final_seed": result.seed,
                "versions": {"rltool": __version__},
            }
        )
