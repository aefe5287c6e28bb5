"""Evaluates a stored policy, on its own env or another."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rltool.envs import BatchedEnv, EnvSettings, canonical_env_id
from rltool.envs.factory.making import RenderMode
from rltool.errors import UsageError
from rltool.policy import Policy
from rltool.policy.placement import choose_backend
from rltool.policy.players import by_agent
from rltool.policy.shipping.loading import Opened, open_policy
from rltool.seeding import derive_seed, global_streams_seeded
from rltool.settings import Count, Natural, checked
from rltool.storage import build_nested, write_atomically
from rltool.storage.imports import is_same_target
from rltool.storage.key_paths import with_keys_of
from rltool.storage.outputs import check_output
from rltool.storage.trust import is_well_known_package
from rltool.trainers.evaluation.env import make_evaluation_env
from rltool.trainers.evaluation.evaluator import Evaluation, Evaluator
from rltool.trainers.evaluation.video import check_format, clip_class
from rltool.trainers.setup.resuming import merged

# The env settings that shape what a policy sees and does, and so go with it to another env.
_OF_THE_POLICY = ("wrappers", "frame_stack", "action_bounds", "action_masks", "ignore_keys")


@checked
def evaluate_checkpoint(
    checkpoint: str | Path,
    *,
    episodes: Count = 20,
    seed: Natural = 0,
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
    """Evaluates what `load_policy` opens, on its own env but for the settings in `env`."""
    path = None if video is None else Path(video).expanduser()
    _check_watching(path, video_episodes, episodes, render)
    opened = open_policy(checkpoint, trust, vec_normalize=vec_normalize)
    policies = by_agent(opened.policy)
    mode: RenderMode = "human" if render else "rgb_array" if path else None
    with opened.checkpoint.guarded():  # an env may import more at any step
        make_clip = path and clip_class(path)
        with global_streams_seeded(derive_seed(seed, "evaluation env")):
            played_on = _make_env_for(opened, dict(env or {}), mode)
        with played_on:
            backend = choose_backend("auto", torch.device("cpu"), *policies.values())
            evaluator = Evaluator(opened.policy, backend, played_on)
            _adopt_actions(played_on, policies)
            if video_episodes and video_episodes > -(-episodes // played_on.num_envs):
                raise UsageError(
                    f"Only one of the env's {played_on.num_envs} copies is filmed, so "
                    f"video_episodes={video_episodes} needs more episodes=."
                )
            clip = make_clip(played_on) if make_clip else None
            result = evaluator.evaluate(
                *(episodes, seed, deterministic, max_episode_steps),
                show=clip.shoot if clip else None,
                shown_episodes=video_episodes or 1,
                on_episode=on_episode,
            )
        if path and clip:
            with write_atomically(path) as scratch:
                scratch.write_bytes(clip.encode())
    return result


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


def _make_env_for(opened: Opened, given: dict[str, Any], mode: RenderMode) -> BatchedEnv:
    checkpoint = opened.checkpoint
    saved = checkpoint.description.get("env") or {}
    if given.keys() & {"num_envs", "processes"} or given.get("vectorization") in ("sync", "async"):
        raise UsageError(
            "Evaluation plays one copy of the env, so that results do not depend on their number. "
            "Leave out env.num_envs, env.processes and env.vectorization."
        )
    if not saved and "id" not in given:
        raise UsageError(f"{checkpoint.path} does not say which env it is for. Add env=ID.")
    if opened.library != "rltool":
        saved = {"action_masks": False}  # `predict` knows none
    if "id" in given:
        given["id"] = canonical_env_id(given["id"])
    is_other = not is_same_target(saved.get("id"), given.get("id", saved.get("id")))
    if not is_other and (checkpoint.trusted or not _is_users_code(given.get("id", ""))):
        with checkpoint.building():
            return make_evaluation_env(_settings(saved, given), mode)

    # The env that the user names needs no trust, but what the checkpoint adds to it still does.
    if dropped := [
        str(key) for key in saved.get("kwargs", {}) if key not in given.get("kwargs", {})
    ]:
        logging.getLogger("rltool").warning(
            "%s does not get the env.kwargs of training: %s.%s",
            *(given["id"], ", ".join(dropped), "" if is_other else " trust=true passes them on."),
        )
    kept = _OF_THE_POLICY if is_other else saved.keys() - {"kwargs"}
    saved = {key: saved[key] for key in kept if key in saved and key not in given}
    with checkpoint.building():
        for recipe in EnvSettings.of(saved | {"id": given["id"]}).wrapper_recipes():
            build_nested(recipe.arguments)
    return make_evaluation_env(_settings(saved, given), mode)


def _is_users_code(name: str) -> bool:
    return ":" in name and not is_well_known_package(name.partition(":")[0])


def _settings(saved: dict[str, Any], given: dict[str, Any]) -> EnvSettings:
    return EnvSettings.of(merged(saved, with_keys_of(saved, given)))


def _adopt_actions(env: BatchedEnv, policies: Mapping[Any, Policy]) -> None:
    """The env gets the very actions that `load_policy` would give."""
    for name, policy in policies.items():
        group = env.places[name].group
        for own, found in zip(
            policy.actions.layout.leaves, env.groups[group].actions.layout.leaves, strict=True
        ):
            if not (np.allclose(own.low, found.low) and np.allclose(own.high, found.high)):
                raise UsageError(
                    f"The policy was trained on {own.label('action')} from {own.low} to "
                    f"{own.high}; the env's is from {found.low} to {found.high}.\n"
                    "The wrapper RescaleAction, in env.wrappers, can make them agree."
                )
        env.use_actions(group, policy.actions)
