"""ALE's vector env, which preprocesses in C++, set up to report whole games and raw rewards."""

import math
from typing import Any

import gymnasium
import numpy as np
from ale_py import Action
from ale_py.vector_env import AtariVectorEnv
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from rltool.envs.factory.rendering import made_to_render
from rltool.envs.factory.settings import EnvSettings
from rltool.errors import UsageError
from rltool.settings import Count, Fraction, Natural, complete_arguments, convert

_FRAMES_PER_STEP = 4
# The usual wrappers spend two steps too. Sticky actions swallow one frame in four, and eight
# frames once in 65,536 times.
_STEPS_OF_FIRE = 2

_SET_ELSEWHERE = {
    "game": "The id names the game.",
    "num_envs": "Set env.num_envs.",
    "stack_num": "Set env.frame_stack.",
    "reward_clipping": "Set env.clip_rewards, which leaves the scores raw.",
    "episodic_life": "Set env.terminal_on_life_loss, which leaves the games whole.",
    "life_loss_info": "Set env.terminal_on_life_loss, which leaves the games whole.",
    "max_episode_steps": "Set env.max_episode_steps.",
    "autoreset_mode": "rltool resets each game itself.",
    "batch_size": "All games step together.",
}
_RANGES = {  # ALE checks few of them, and its C++ does not survive the rest
    "frameskip": Count,
    "img_height": Count,
    "img_width": Count,
    "max_num_frames_per_episode": Count,
    "noop_max": Natural,
    "num_threads": Natural,
    "repeat_action_probability": Fraction,
}


def make_atari(
    spec: EnvSpec, num_envs: int, settings: EnvSettings, threads: int | None
) -> "AtariGames":
    kwargs = ({"num_threads": threads} if threads else {}) | settings.kwargs
    time_limit = settings.max_episode_steps
    if settings.frame_size:
        sides = dict.fromkeys(("img_height", "img_width"), settings.frame_size)
        for key in kwargs.keys() & sides:
            raise UsageError(
                f"env.frame_size and env.kwargs.{key} set the same size. Leave one of them out."
            )
        kwargs |= sides
    for key in kwargs.keys() & _SET_ELSEWHERE.keys():
        raise UsageError(f"env.kwargs.{key} cannot be set on Atari. {_SET_ELSEWHERE[key]}")
    if time_limit and "max_num_frames_per_episode" in kwargs:
        raise UsageError(
            "env.max_episode_steps and env.kwargs.max_num_frames_per_episode set the same limit. "
            "Leave one of them out."
        )
    # The id's own frame skip is replaced, not added to: ALE's vector env steps the bare emulator.
    registered = spec.kwargs | {"frameskip": _FRAMES_PER_STEP}
    if not isinstance(spec.kwargs.get("frameskip", 1), int) and "frameskip" not in kwargs:
        raise UsageError(
            f"{spec.id} skips a random number of frames, which the standard preprocessing does "
            f"not. Use ALE/{spec.name}-v5 or {spec.name}NoFrameskip-v4."
        )
    arguments = complete_arguments(
        AtariVectorEnv, registered | kwargs | {"num_envs": num_envs}, "env.kwargs"
    )
    for key, hint in _RANGES.items():
        arguments[key] = convert(arguments[key], hint, f"env.kwargs.{key}")
    if time_limit:
        arguments["max_num_frames_per_episode"] = time_limit * arguments["frameskip"]
    fixed = {"stack_num": settings.frame_stack or 4, "reward_clipping": False}
    return AtariGames(settings.presses_fire(), **arguments | fixed)


class AtariGames(AtariVectorEnv):
    """Reset row by row, because ALE's same-step mode loses the last `info` of a game.

    With `auto_fire`, FIRE takes the place of a game's first actions, and of the first after a lost
    life. ALE's vector env cannot step one game alone, so these count as the agent's steps.
    """

    takes_seed_list = True
    state_is_kept_in = "ALE's emulators"

    def __init__(self, auto_fire: bool, **arguments: Any) -> None:
        super().__init__(**arguments)
        has_fire = Action.FIRE in self.ale.get_action_set()
        self._steps_of_fire = _STEPS_OF_FIRE if auto_fire and has_fire else 0
        self._fire = [0, 0, 1] if self.continuous else 1  # it is second in every action set
        self._lives, self._fire_left = np.zeros((2, self.num_envs), np.int64)
        self._arguments = arguments
        self._screen: gymnasium.Env[Any, Any] | None = None
        self.autoreset_mode = AutoresetMode.DISABLED
        self.metadata = {"autoreset_mode": self.autoreset_mode}
        frame_limit = arguments["max_num_frames_per_episode"]
        self.max_episode_steps = math.ceil(frame_limit / arguments["frameskip"])
        shape = self.single_observation_space.shape  # type: ignore[has-type]
        if shape[0] == 1:
            shape = shape[1:]
        elif len(shape) == 4:
            raise UsageError(
                "A stack of colour frames is no image that a model takes. With "
                "env.kwargs.grayscale=false, set env.frame_stack=1."
            )
        self.single_observation_space = Box(0, 255, shape, np.uint8)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)

    def show(self, render_mode: str) -> None:
        self._screen = made_to_render(_Screen(self._arguments), render_mode, "Atari")

    def render(self) -> Any:
        return self._screen and self._screen.render()

    def close_extras(self, **_: Any) -> None:
        if self._screen:
            self._screen.close()

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        if self._screen and options is None:
            # Only an equal seed keeps the two in step.
            seed = seed or np.random.default_rng().integers(2**31, size=self.num_envs).tolist()
            self._screen.reset(seed=seed[0])
        elif self._screen and options and options["reset_mask"][0]:
            self._screen.reset()
        seed = np.array(seed) if isinstance(seed, list) else seed
        frames, info = super().reset(seed=seed, options=options)
        self._fire_left[(options or {}).get("reset_mask", slice(None))] = self._steps_of_fire
        self._lives[:] = info["lives"]
        return frames.reshape(self.observation_space.shape), info

    def step(self, actions: np.ndarray) -> Any:
        if (firing := self._fire_left > 0).any():
            actions = actions.copy()
            actions[firing] = self._fire
            self._fire_left[firing] -= 1
        if self._screen:
            self._screen.step(actions[0])
        frames, reward, terminated, truncated, info = super().step(actions)
        self._fire_left[info["lives"] < self._lives] = self._steps_of_fire
        self._lives[:] = info["lives"]
        del info["env_id"]  # it would be logged as a number of the episode
        return frames.reshape(self.observation_space.shape), reward, terminated, truncated, info


class _Screen(gymnasium.Env[Any, Any]):
    """ALE's vector env shows nothing, so a twin of its first game plays along, in full colour."""

    render_mode = "rgb_array"

    def __init__(self, arguments: dict[str, Any]) -> None:
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 60 // arguments["frameskip"]}
        self.observation_space = self.action_space = Discrete(1)
        picture = {"grayscale": False, "img_height": 210, "img_width": 160, "stack_num": 1}
        self._twin = AtariGames(False, **arguments | picture | {"num_envs": 1, "num_threads": 1})

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._frames, _ = self._twin.reset(seed=None if seed is None else [seed])
        return 0, {}

    def step(self, action: Any) -> Any:
        self._frames, *_ = self._twin.step(np.array([action]))
        return 0, 0.0, False, False, {}

    def render(self) -> Any:
        return self._frames[0].copy()
