"""Isaac Lab's runtime: it starts once, lasts as long as the process, and ends with its status."""

import atexit
import functools
import os
import sys
from contextlib import ExitStack, suppress
from typing import Any

_running = ExitStack()
_status: int | None = None


def gpu_of_rank(device: str) -> str:
    """Plain `cuda` is the rank's own GPU under torchrun, as it is for a policy."""
    return f"cuda:{os.environ.get('LOCAL_RANK', '0')}" if device == "cuda" else device


def launches_from_config(app: Any) -> bool:
    """Isaac Lab 3 starts what a task's config needs, which may be no Isaac Sim at all."""
    return hasattr(app, "launch_simulation")


@functools.cache
def launch_app(app: Any, headless: bool, device: str, render_mode: str | None) -> None:
    """Before Isaac Lab 3, where only a running app lets the tasks be imported."""
    launcher = app.AppLauncher(_arguments(headless, device, render_mode))
    _running.callback(launcher.app.close)
    atexit.register(_close)


def launch_for(app: Any, config: Any, headless: bool, device: str, render_mode: str | None) -> None:
    """In Isaac Lab 3, where windows and frames both come from a visualizer."""
    arguments = _arguments(headless, device, render_mode)
    if not arguments["headless"]:
        arguments["visualizer"] = ["kit"]
    elif render_mode == "rgb_array" and not config.sim.visualizer_cfgs:
        from isaaclab_visualizers.kit import KitVisualizerCfg  # type: ignore[import-not-found]

        config.sim.visualizer_cfgs = [KitVisualizerCfg(headless=True)]
    _running.enter_context(app.launch_simulation(config, arguments))
    atexit.register(_close)


def _arguments(headless: bool, device: str, render_mode: str | None) -> dict[str, Any]:
    return {
        "headless": headless and render_mode != "human",
        "enable_cameras": render_mode == "rgb_array",
        "device": gpu_of_rank(device),
        "distributed": device == "cuda" and "LOCAL_RANK" in os.environ,
    }


def keep_status(status: int) -> None:
    """The status that the process is about to exit with, which `atexit` cannot see."""
    global _status
    _status = status


def _close() -> None:
    """Closing Isaac Sim ends the process with status 0, so a failure has to leave before that.

    Registered after the launch, it runs before the handlers with which Isaac closes itself.
    """
    has_crashed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
    status = int(has_crashed) if _status is None else _status
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    if status:
        os._exit(status)
    _running.close()
