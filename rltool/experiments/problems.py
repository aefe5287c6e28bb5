"""What a run is scored on, which decides whether its score can be set against another's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rltool.experiments.settings import is_within
from rltool.storage.eval_env import evaluated_env
from rltool.storage.flat import comparable_settings

# What makes another problem, whose scores cannot be ranked against this one's.
_PROBLEM = ("env.id", "env.kwargs", "env.max_episode_steps")


def scored_on(config: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of the env that evaluation plays, under their `env.` keys.

    Of a curriculum, only its final task counts there.
    """
    if not config.get("env") and (data := config.get("dataset")):
        # In an env's place, with all that decides which episodes those are.
        share = f"{data['held_out']:.0%} " if data.get("held_out") else ""
        return {"env.id": f"{share}held out of {Path(data['path']).name} ({data['digest'][:8]})"}
    env = evaluated_env(config) | {"curriculum": final_task(config)}
    settings = comparable_settings({"env": env})
    return {key: value for key, value in settings.items() if value is not None}


def final_task(config: Mapping[str, Any]) -> dict[str, Any]:
    """The values at which the curriculum leaves the env's attributes for evaluation."""
    courses = evaluated_env(config).get("curriculum") or {}
    return {
        name: course["levels"][-1] if course.get("levels") else course.get("end")
        for name, course in courses.items()
        if course
    }


def is_of_problem(key: str) -> bool:
    return is_within(key, *_PROBLEM)


def exclusive_setting(config: Mapping[str, Any]) -> str | None:
    """The setting, as typed, that lets only one run at a time have its env."""
    sections = (name for name in ("env", "eval_env") if (config.get(name) or {}).get("exclusive"))
    return next((f"{name}.exclusive=true" for name in sections), None)
