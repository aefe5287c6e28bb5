"""Judges any policy on any env: `rltool.evaluate`, and what `rltool eval` runs."""

import logging
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from rltool.envs import BatchedEnv
from rltool.envs.factory.making import RenderMode
from rltool.envs.given import env_section
from rltool.errors import UsageError
from rltool.metrics import listed
from rltool.runs import RunDirectory
from rltool.runs.labels import checked_labels
from rltool.settings import Count, Natural, checked
from rltool.storage import write_atomically
from rltool.storage.objects import holding
from rltool.storage.outputs import check_output
from rltool.trainers.evaluation.baseline_run import write_baseline_run
from rltool.trainers.evaluation.contestants import Baseline, Contestant, contestant_for
from rltool.trainers.evaluation.env import refuse_copies
from rltool.trainers.evaluation.evaluator import FINAL_SEED, Evaluation, Evaluator
from rltool.trainers.evaluation.trace import Trace, check_trace
from rltool.trainers.evaluation.video import check_format, clip_class
from rltool.trainers.evaluation.view import EnvView
from rltool.trainers.settings import TrainerSettings

_USUAL_EPISODES = 20
_THE_RUNS: Mapping[str, Any] = {}  # As `eval_env`, it leaves a run's own as it is.


@checked
@holding()
def evaluate(
    policy: Any,
    env: Any = None,
    *,
    episodes: Count | None = None,
    seed: Natural = FINAL_SEED,
    deterministic: bool | None = None,
    max_episode_steps: Count | None = None,
    eval_env: Any = _THE_RUNS,
    trace: str | Path | None = None,
    video: str | Path | None = None,
    video_episodes: Count | None = None,
    render: bool = False,
    run_dir: str | Path | None = None,
    tags: Any = None,
    note: Any = None,
    trust: bool = False,
    vec_normalize: str | Path | None = None,
    on_episode: Callable[[int, int], Any] | None = None,
) -> Evaluation:
    """Plays `episodes`, by default 20, and returns their returns and metrics.

    `policy` is a run or its path, a loaded policy, a function from an observation to an action,
    "file.py:function" or "random". `env` is an id, a class, a function, an env, or a dict of env
    settings. A run needs none: it plays its own, with its `eval_env` unless that is None here.
    The other arguments are the settings of `rltool eval`.
    """
    given = {} if env is None else env_section(env)
    changes = None if eval_env is None else env_section(eval_env)
    refuse_copies(given, "env")
    refuse_copies(changes or {}, "eval_env")
    # A baseline's run is for comparing, so it plays as many episodes as a run's final score does.
    episodes = episodes or (_USUAL_EPISODES if run_dir is None else TrainerSettings.eval_episodes)
    film, table = (None if each is None else Path(each).expanduser() for each in (video, trace))
    _check_watching(film, video_episodes, episodes, render)
    if table is not None:
        check_trace(table)
    contestant = contestant_for(policy, trust, vec_normalize)
    deterministic = contestant.is_deterministic(deterministic)
    labels = checked_labels(tags, note)
    _check_run_dir(run_dir, contestant, labels)
    if run_dir is not None and given.get("randomize") and "randomize" not in (changes or {}):
        raise UsageError(
            "Runs are scored without env.randomize, so a baseline with it would not compare. Leave "
            "it out, or write eval_env.randomize if the runs have that."
        )

    mode: RenderMode = "human" if render else "rgb_array" if film else None
    with contestant.guarded(), ExitStack() as stack:  # An env may import more at any step.
        make_clip = film and clip_class(film)
        played_on, in_words = contestant.make_env(given, changes, seed, mode)
        stack.enter_context(played_on)
        view = EnvView(played_on)
        player = contestant.player(played_on, view)
        if video_episodes and video_episodes > -(-episodes // played_on.num_envs):
            raise UsageError(
                f"Only one of the env's {played_on.num_envs} copies is filmed, so "
                f"video_episodes={video_episodes} needs more episodes=."
            )
        clip = make_clip(played_on) if make_clip else None
        steps = stack.enter_context(Trace(table, played_on, view)) if table else None
        result = Evaluator(player, played_on, steps).evaluate(
            *(episodes, seed, deterministic, max_episode_steps),
            show=clip.shoot if clip else None,
            shown_episodes=video_episodes or 1,
            on_episode=on_episode,
        )
        _warn_of_unseen_metrics(played_on)
        if run_dir is not None and isinstance(contestant, Baseline):
            write_baseline_run(run_dir, contestant, result, max_episode_steps, labels)
        if steps is not None:
            steps.finish()
        if film and clip:
            with write_atomically(film) as scratch:
                scratch.write_bytes(clip.encode())
    rates = [] if "id" in given else contestant.known_rates()
    reductions = dict(played_on.reductions.kinds) if played_on.reductions else {}
    return replace(result, env=in_words, rates=rates, reductions=reductions)


@checked
def evaluate_checkpoint(
    checkpoint: str | Path,
    *,
    episodes: Count = _USUAL_EPISODES,
    seed: Natural = FINAL_SEED,
    deterministic: bool = True,
    max_episode_steps: Count | None = None,
    env: Mapping[str, Any] | None = None,
    video: str | Path | None = None,
    video_episodes: Count | None = None,
    render: bool = False,
    trust: bool = False,
    vec_normalize: str | Path | None = None,
    on_episode: Callable[[int, int], Any] | None = None,
) -> Evaluation:
    """`evaluate`, for what `load_policy` opens."""
    return evaluate(
        Path(checkpoint),
        env,
        episodes=episodes,
        seed=seed,
        deterministic=deterministic,
        max_episode_steps=max_episode_steps,
        video=video,
        video_episodes=video_episodes,
        render=render,
        trust=trust,
        vec_normalize=vec_normalize,
        on_episode=on_episode,
    )


def _warn_of_unseen_metrics(env: BatchedEnv) -> None:
    seen = env.reductions
    if unseen := [key for key in env.reduced_metrics if not (seen and seen.has_seen(key))]:
        logging.getLogger("rltool").warning(
            "env.metrics names %s, which no step's info gave. rltool check lists those it gives.",
            listed(unseen),
        )


def _check_watching(video: Path | None, filmed: int | None, episodes: int, render: bool) -> None:
    if video is None:
        if filmed is not None:
            raise UsageError("video_episodes= needs a file to film into: video=run.mp4")
        return
    if render:
        raise UsageError("An env draws in a window or for a video. Leave out render= or video=.")
    if (filmed or 1) > episodes:
        raise UsageError(f"video_episodes={filmed} needs episodes={filmed} or more.")
    check_output(video, "video")
    check_format(video)


def _check_run_dir(
    run_dir: str | Path | None, contestant: Contestant, labels: Mapping[str, Any]
) -> None:
    if run_dir is None:
        if given := [key for key, label in labels.items() if label is not None]:
            raise UsageError(f"{given[0]}= is kept with a baseline's run. Add run_dir=DIR.")
    elif not isinstance(contestant, Baseline):
        raise UsageError(
            "run_dir= makes a run of a baseline, and a trained policy has its run already. Leave "
            "it out; output=FILE keeps the result."
        )
    else:
        check_output(RunDirectory.check_free(run_dir) / "summary.json", "run_dir")
