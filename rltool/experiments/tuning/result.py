"""A search's answer: the finalists in order, and the winner as an experiment file."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from rltool.errors import UsageError
from rltool.experiments.edits import note_on_mixed_code
from rltool.experiments.tuning.plan import Plan
from rltool.experiments.tuning.search import Finalist
from rltool.metrics import Objective
from rltool.runs import RunDirectory
from rltool.storage import write_atomically, write_json
from rltool.storage.documents import dump_yaml
from rltool.storage.summaries import FINISHED


@dataclass(frozen=True)
class Result:
    finalists: list[Finalist]  # the winner first
    statuses: Counter[str]  # of the trials
    experiment: Path
    notes: list[str]  # what casts doubt on it

    @property
    def command(self) -> list[str]:
        folder, name = self.experiment.parents[1], self.experiment.stem
        return ["rltool", "train", "--config-dir", str(folder), f"experiment={name}"]


def conclude(
    plan: Plan, finalists: list[Finalist], statuses: Counter[str], tie: str | None
) -> Result:
    ranked = sorted(finalists, key=lambda each: _rank(each, plan.objective))
    winner = ranked[0]
    if winner.failures:
        cause = winner.failures[0].cause
        raise UsageError(
            f"No settings finished on every fresh seed. The cause for {winner.name}: {cause}\n"
            "Narrow the search space, or add trials."
        )
    notes = [note for note in (tie, note_on_mixed_code(plan.runs), _on_old_runs(plan)) if note]
    experiment = plan.directory / "conf/experiment" / f"{winner.name}.yaml"
    result = Result(ranked, statuses, experiment, notes)
    if not result.experiment.exists():  # from an earlier call, and perhaps edited since
        _write_experiment(winner, result.experiment)
    write_json(
        plan.directory / "result.json",
        {
            "winner": winner.name,
            "score": winner.score,
            **plan.objective.fields(),
            "notes": notes,
            "command": result.command,
            "trials": statuses,
            "search_seeds": [*plan.search_seeds],
            "fresh_seeds": [*plan.fresh_seeds],
            "finalists": {
                each.name: {
                    "score": each.score,
                    "scores": [outcome.score for outcome in each.outcomes],
                    "selection_score": each.selection_score,
                    "search_score": each.search_score,
                    "values": each.values,
                }
                for each in ranked
            },
        },
    )
    return result


def _on_old_runs(plan: Plan) -> str | None:
    summaries = map(RunDirectory.read_summary, plan.runs)
    if any(each.get("status") in FINISHED and "final_seed" not in each for each in summaries):
        return (
            "An earlier release made some of these runs. It scored them on other episodes, and "
            "chose by the same ones, so the ranking has more luck in it than that of a new study."
        )
    return None


def _rank(finalist: Finalist, objective: Objective) -> tuple[float, bool]:
    """The best first. A trial that only ties with the start is no reason to change."""
    score = None if finalist.failures else finalist.selection_score
    return -objective.merit(score), bool(finalist.values)


def _write_experiment(winner: Finalist, file: Path) -> None:
    """With every setting, so that no later change to a preset or a default changes the run."""
    changes = [f"#   {key}={value}\n" for key, value in winner.values.items()]
    heading = f"# Found by rltool tune ({winner.name})\n{''.join(changes)}"
    config = {key: value for key, value in winner.config.items() if value and key != "seed"}
    text = dump_yaml({"preset": "none"} | config)
    with write_atomically(file) as scratch:
        scratch.write_text(heading + text, encoding="utf-8")
