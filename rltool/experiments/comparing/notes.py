"""What a reader must know before trusting a table."""

from collections.abc import Iterator
from pathlib import Path

from rltool.experiments.comparing.comparison import ENOUGH_SEEDS, Comparison, Ranking
from rltool.experiments.comparing.groups import CODE
from rltool.experiments.comparing.measures import chosen_objectives
from rltool.experiments.comparing.records import Run
from rltool.experiments.settings import is_within
from rltool.metrics import LENGTH, RETURN, is_rate
from rltool.runs.code import COPIES, name_files

# These may change what a score means, or may not: only the user knows.
_MAY_CHANGE_SCORES = (
    *("env.wrappers", "env.randomize", "env.curriculum", "env.action_bounds"),
    *("env.opponent", "env.opponent_noise", "env.seat"),
)
_MOST_NAMED = 8


def notes_on(ranking: Ranking, comparison: Comparison) -> Iterator[str]:
    yield from _on_metrics(ranking, comparison)
    yield from _on_evidence(ranking)
    yield from _on_episodes(ranking.field.runs)
    yield from _on_code(ranking)


def _on_metrics(ranking: Ranking, comparison: Comparison) -> Iterator[str]:
    chosen, metric = chosen_objectives(ranking.field.runs), ranking.objective.metric
    if comparison.metric is None and len(chosen) > 1:
        yield (
            f"The runs aimed at different things: {', '.join(map(str, chosen))}. They are ranked "
            "by return; metric=NAME chooses another."
        )
    is_known = metric == RETURN or is_rate(metric) or any(each.metric == metric for each in chosen)
    if not is_known and comparison.metric_goal is None:
        yield f"A higher {metric} counts as better. If a lower one is, add metric_goal=min."
    for name, usual in ranking.disputed.items():
        if name in ranking.shown:
            yield (
                f"{name} is an episode's {usual}. It is left out for the runs that lack "
                f"env.metrics.{name}={usual}."
            )
    hidden = [name for name in ranking.metrics if name not in (metric, LENGTH, *ranking.shown)]
    if hidden and comparison.show is None:
        more = f" and {len(hidden) - _MOST_NAMED} more" if len(hidden) > _MOST_NAMED else ""
        named = ", ".join(hidden[:_MOST_NAMED])
        yield f"show=NAME,... or show=all has the other metrics: {named}{more}."


def _on_evidence(ranking: Ranking) -> Iterator[str]:
    trained = ranking.trained
    if not trained:
        yield (
            "No trained run was scored on this env. To join a table, a baseline needs its env's "
            "id, kwargs and max_episode_steps."
        )
    if any(group.seeds < ENOUGH_SEEDS for group in trained):
        yield (
            f"Fewer than {ENOUGH_SEEDS} seeds are too few to tell: such a group's interval is too"
            " narrow, and its rank may be luck."
        )
    if len({group.budget for group in trained}) > 1:
        yield "The groups trained for different numbers of steps."
    if any(group.missing for group in ranking.groups):
        yield "A group with missing runs may look better than it is."


def _on_episodes(runs: list[Run]) -> Iterator[str]:
    differing = [
        section
        for section in _MAY_CHANGE_SCORES
        if len({_settings_within(run, section) for run in runs}) > 1
    ]
    if len({run.setup.settings.get("trainer.eval_max_episode_steps") for run in runs}) > 1:
        differing.append("trainer.eval_max_episode_steps")
    if differing:
        yield (
            f"The runs were scored with different {' and '.join(differing)}. Check that their "
            "scores mean the same."
        )
    examples: dict[tuple[str | None, str | None], Path] = {}
    for run in runs:
        examples.setdefault((run.episodes, run.final_seed), run.path)
    if len(examples) > 1:
        kinds = [
            f"{episodes or 'some'} of {f'seed {seed}' if seed else 'its own seed'} for {path}"
            for (episodes, seed), path in examples.items()
        ]
        yield (
            "The scores are from different episodes, so part of a gap may be luck: "
            f"{'; '.join(kinds[:_MOST_NAMED])}."
        )
    elif runs[0].final_seed is None and len({run.setup.seed for run in runs}) > 1:
        yield "An earlier release scored each seed on episodes of its own, which widens the spread."


def _settings_within(run: Run, section: str) -> frozenset[tuple[str, str]]:
    settings = run.setup.scored_on.items()
    return frozenset(item for item in settings if is_within(item[0], section) and item[1] != "[]")


def _on_code(ranking: Ranking) -> Iterator[str]:
    rivals = ranking.field
    if edited := rivals.edited_files:
        files = f"The runs had different versions of {name_files(edited)}"
        if any(CODE in group.settings for group in ranking.groups):
            places = [
                f"{CODE}={n} is in {path / COPIES}" for n, path in rivals.run_of_version.items()
            ]
            yield (
                f"{files}: {', '.join(places[:_MOST_NAMED])}. If the edits change no result, add "
                f"pool={CODE}."
            )
        else:
            yield f"{files}, which are pooled as asked."
    # Where every run has a record of its code, the hashes have told whether the files are the same.
    if not all(run.setup.code for run in rivals.runs):
        paths = sorted({Path(file) for run in rivals.runs for file in run.setup.files})
        for name in dict.fromkeys(path.name for path in paths):
            folders = [str(path.parent) for path in paths if path.name == name]
            if len(folders) > 1:
                yield (
                    f"{name} counts as one file, but came from different folders: "
                    f"{', '.join(folders)}."
                )
