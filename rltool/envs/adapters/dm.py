"""DeepMind's `dm_env` interface as a Gymnasium env, and dm_control's suite of tasks."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rltool.errors import UsageError, suggest


def load_dm_control_env(
    name: str,
    max_episode_steps: int | None = None,
    task_kwargs: dict[str, Any] | None = None,
    environment_kwargs: dict[str, Any] | None = None,
    visualize_reward: bool = False,
) -> Any:
    """`name` is `domain-task-v0`, and the last three arguments are those of `suite.load`."""
    with warnings.catch_warnings(action="ignore"):  # GLFW complains where there is no display
        from dm_control import suite

    tasks = {f"{domain}-{task}-v0": (domain, task) for domain, task in suite.ALL_TASKS}
    by_lower_case = {key.lower(): value for key, value in tasks.items()}
    if name.lower() not in by_lower_case:
        raise UsageError(f"dm_control has no task {name}. {suggest(name, tasks)}".strip())
    domain, task = by_lower_case[name.lower()]
    env = suite.load(domain, task, task_kwargs, environment_kwargs, visualize_reward)
    if max_episode_steps:
        env._step_limit = max_episode_steps
    return env


class DmEnv(gymnasium.Env[Any, Any]):
    """A last step with discount 0 is a termination, and with any other a truncation."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.observation_space = _as_space(env.observation_spec())
        self.action_space = _as_space(env.action_spec())
        limit = getattr(env, "_step_limit", math.inf)
        self._max_episode_steps = math.ceil(limit) if limit < math.inf else None
        self.metadata = {"render_modes": ["rgb_array"]}
        if hasattr(env, "control_timestep"):
            self.metadata["render_fps"] = round(1 / env.control_timestep())

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        # dm_env has no seeds. These are the generators of dm_control's suite and of its composer.
        generator = getattr(getattr(self.env, "task", None), "random", None)
        generator = generator or getattr(self.env, "random_state", None)
        if seed is not None and generator is not None:
            generator.seed(seed)
        return self.env.reset().observation, {}

    def step(self, action: Any) -> Any:
        step = self.env.step(action)
        is_last = step.last()
        terminated = is_last and step.discount is not None and not step.discount
        reward = 0.0 if step.reward is None else step.reward
        return step.observation, reward, terminated, is_last and not terminated, {}

    def render(self) -> Any:
        if not hasattr(self.env, "physics"):
            raise UsageError(f"A {type(self.env).__name__} cannot render: it has no physics.")
        camera = 0 if self.env.physics.model.ncam else -1  # the task's own view, or a free one
        try:
            return self.env.physics.render(480, 640, camera)
        except Exception as error:  # each OpenGL back end fails with a type of its own
            raise UsageError(
                f"dm_control cannot render: {error}\nWith no display, set MUJOCO_GL=egl or osmesa."
            ) from None

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


def _as_space(spec: Any) -> gymnasium.Space[Any]:
    if isinstance(spec, Mapping):
        return spaces.Dict({key: _as_space(part) for key, part in spec.items()})
    if isinstance(spec, list | tuple):
        return spaces.Tuple(map(_as_space, spec))
    if hasattr(spec, "num_values"):
        return spaces.Discrete(spec.num_values)
    if (kind := np.dtype(spec.dtype).kind) not in "biuf":
        raise UsageError(f"The env has the spec {spec}, and rltool takes numbers only.")
    if kind == "b":
        return spaces.Box(0, 1, spec.shape, np.int8)
    whole = None if kind == "f" else np.iinfo(spec.dtype)
    low = getattr(spec, "minimum", whole.min if whole else -np.inf)
    high = getattr(spec, "maximum", whole.max if whole else np.inf)
    low, high = (np.full(spec.shape, bound, spec.dtype) for bound in (low, high))
    return spaces.Box(low, high, spec.shape, spec.dtype)
