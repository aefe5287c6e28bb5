"""What Isaac Lab's envs of one agent and of several have in common."""

from typing import Any


def ask_for_final_observations(inner: Any) -> None:
    """Isaac Lab 3 reads this at each step, and shows an episode's last observation only then.

    A task that replaces the way in which ended copies are reset may refuse it.
    """
    has_own_reset = sum("_reset_envs_from_buffer" in vars(cls) for cls in type(inner).__mro__) > 1
    if hasattr(getattr(inner, "cfg", None), "compute_final_obs") and not has_own_reset:
        inner.cfg.compute_final_obs = True


def frame_of(env: Any) -> Any:
    """Isaac Lab 3's own `render` gives none: its frames come from a visualizer."""
    sim: Any = getattr(getattr(env, "unwrapped", env), "sim", None)
    cameras = [
        each for each in getattr(sim, "visualizers", ()) if hasattr(each, "render_rgb_array")
    ]
    if not cameras or env.render_mode != "rgb_array":
        return env.render()
    if not sim.is_rendering:
        sim.forward()  # or the frame shows the poses of the last one
    return cameras[0].render_rgb_array()
