"""Sees to it that an env renders in the mode that was asked for, or says why it cannot."""

import importlib.util
from typing import Any

import gymnasium
from gymnasium.wrappers import HumanRendering

from rltool.errors import UsageError


def made_to_render(
    env: gymnasium.Env[Any, Any], mode: str | None, name: str
) -> gymnasium.Env[Any, Any]:
    """An env that only gives frames gets a window, if `mode` is human."""
    if mode is None:
        return env
    modes = env.metadata.get("render_modes", ())
    if env.render_mode is None and type(env.unwrapped).render is not gymnasium.Env.render:
        env.unwrapped.render_mode = mode if mode in modes or not modes else "rgb_array"
    if mode == "human" and env.render_mode == "rgb_array":
        if importlib.util.find_spec("pygame") is None:
            raise UsageError(f"A window for {name} needs pygame. Run: pip install pygame-ce")
        env.metadata = {"render_fps": 30} | env.metadata
        return HumanRendering(env)
    check_renders(env, mode, name)
    return env


def check_renders(env: Any, mode: str | None, name: str) -> None:
    if mode is None:
        return
    modes = getattr(env, "metadata", {}).get("render_modes")
    draws = getattr(type(getattr(env, "unwrapped", env)), "render", None)
    if modes and mode not in modes:
        problem = f"its modes are {', '.join(modes)}"
    elif getattr(env, "render_mode", None) != mode or draws in (None, gymnasium.Env.render):
        problem = "it needs a render method, and a constructor that takes render_mode"
    else:
        return
    raise UsageError(f"{name} cannot render as {mode}: {problem}.")
