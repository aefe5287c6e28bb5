"""NVIDIA's batched simulators, and mjlab. They reset themselves, and their tensors stay put."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from rltool.envs.adapters.critic_state import CRITIC, POLICY, with_critic
from rltool.envs.adapters.facade import VectorFacade
from rltool.envs.adapters.gym import as_gymnasium_space
from rltool.envs.adapters.isaac_lab import ask_for_final_observations, frame_of
from rltool.envs.adapters.isaac_team import IsaacLabTeam
from rltool.errors import UsageError

_NOT_TO_LOG = ("time_outs", "final_obs", "observations")


class _Simulator(VectorFacade):
    """Where an episode's last observation is not shown, the one before it stands in."""

    autoreset_mode = AutoresetMode.SAME_STEP
    state_is_kept_in = "the simulator"

    def __init__(
        self, env: Any, observation_space: Any, state_space: Any, action_space: Any
    ) -> None:
        self.critic_only = state_space is not None
        space = as_gymnasium_space(observation_space)
        if self.critic_only:
            space = with_critic(space, as_gymnasium_space(state_space))
        inner = getattr(env, "unwrapped", env)
        super().__init__(env, space, as_gymnasium_space(action_space), inner.num_envs)

    def _started(self, observation: Any, extras: Mapping[str, Any]) -> Any:
        self._previous = _cloned(observation)
        return observation, extras

    def _stepped(
        self, observation: Any, reward: Any, ends: tuple[Any, Any], extras: Any, final: Any = None
    ) -> Any:
        info = {key: value for key, value in extras.items() if key not in _NOT_TO_LOG}
        info["final_obs"] = self._previous if final is None else final
        self._previous = _cloned(observation)
        return observation, reward, *ends, info

    def _on_device(self, actions: Any) -> Any:
        if isinstance(actions, Mapping):
            return {key: self._on_device(part) for key, part in actions.items()}
        if isinstance(actions, tuple):
            return tuple(map(self._on_device, actions))
        return torch.as_tensor(actions, device=self.device)


def from_isaac_lab(env: Any) -> Any:
    is_team = hasattr(getattr(env, "unwrapped", env), "possible_agents")
    return IsaacLabTeam(env) if is_team else IsaacLab(env)


class IsaacLab(_Simulator):
    """Also Orbit, its former name, and mjlab, which calls the policy's group `actor`."""

    def __init__(self, env: Any) -> None:
        inner = getattr(env, "unwrapped", env)
        groups = _single_space(inner, "observation_space").spaces
        self._group = next((name for name in (POLICY, "actor") if name in groups), None)
        if self._group is None:
            raise UsageError(
                f"The env's observation groups are {', '.join(groups)}. Name the one that the "
                'policy sees "policy".'
            )
        actions = _single_space(inner, "action_space")
        super().__init__(env, groups[self._group], groups.get(CRITIC), actions)
        self.device = str(getattr(inner, "device", "cpu"))
        self.max_episode_steps = getattr(inner, "max_episode_length", None)
        ask_for_final_observations(inner)

    def render(self) -> Any:
        return frame_of(self.env)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        groups, extras = self.env.reset(seed=seed)
        return self._started(self._chosen(groups), extras)

    def step(self, actions: Any) -> Any:
        actions = self._on_device(actions)
        if isinstance(self.single_action_space, spaces.Discrete):
            actions = actions[:, None]  # Isaac Lab gives even one choice a column
        groups, reward, terminated, truncated, extras = self.env.step(actions)
        final = self._chosen(extras["final_obs"]) if "final_obs" in extras else None
        return self._stepped(self._chosen(groups), reward, (terminated, truncated), extras, final)

    def _chosen(self, groups: Mapping[Any, Any]) -> Any:
        seen = groups[self._group]
        return {POLICY: seen, CRITIC: groups[CRITIC]} if self.critic_only else seen


class IsaacGym(_Simulator):
    """Previews 2 to 4, and Omniverse Isaac Gym."""

    _done: torch.Tensor | None = None
    _mode: AutoresetMode | None = None

    def __init__(self, env: Any) -> None:
        self._task = getattr(env, "_task", None) or getattr(env, "task", None) or env
        state_space = getattr(env, "state_space", None)
        if state_space is None and (size := getattr(env, "num_states", 0)):
            state_space = spaces.Box(-np.inf, np.inf, (size,))
        has_states = state_space is not None and 0 not in (state_space.shape or ())
        state_space = state_space if has_states else None
        super().__init__(env, env.observation_space, state_space, env.action_space)
        places = (
            getattr(x, name, None) for name in ("rl_device", "device") for x in (env, self._task)
        )
        self.device = str(next(filter(None, places), "cpu"))
        names = "max_episode_length", "_max_episode_length"
        limit = next(filter(None, (getattr(self._task, name, None) for name in names)), None)
        self.max_episode_steps = limit and int(limit)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        """These envs take no seed: they draw from torch's global generator."""
        if flags_ends := hasattr(self._task, "reset_buf"):
            self._task.reset_buf[:] = 1
        raw = self.env.reset()
        if flags_ends and self._task.reset_buf.all():
            # The reset of previews 3 and 4 resets nothing. Their next step does.
            assert self.action_space.shape is not None
            raw = self.env.step(torch.zeros(self.action_space.shape, device=self.device))[0]
        return self._started(self._chosen(raw), {})

    def step(self, actions: Any) -> Any:
        due = self._at_time_limit()
        raw, reward, done, extras = self.env.step(self._on_device(actions))
        done = done.bool()
        truncated = done & extras.get("time_outs", due).to(done)
        self._done = done
        return self._stepped(self._chosen(raw), reward, (done & ~truncated, truncated), extras)

    @property
    def autoreset_mode(self) -> AutoresetMode:  # type: ignore[override]
        """Most tasks show an episode's last state, and reset during their next step.

        The adapter asks when an episode has ended, and the first answer holds.
        """
        if self._mode is None and self._done is not None and hasattr(self._task, "progress_buf"):
            progress = self._task.progress_buf[self._done.to(self._task.progress_buf.device)]
            if len(progress):
                self._mode = AutoresetMode.NEXT_STEP if progress.any() else AutoresetMode.SAME_STEP
        return self._mode or AutoresetMode.SAME_STEP

    def _at_time_limit(self) -> torch.Tensor:
        """Which rows the coming step takes there, for tasks that give no `time_outs`.

        Tasks stop at their limit or one step short of it, and some clear the count as they do.
        """
        if self.max_episode_steps and hasattr(self._task, "progress_buf"):
            return self._task.progress_buf + 1 >= self.max_episode_steps - 1
        return torch.zeros(self.num_envs, dtype=torch.bool, device=self.device)

    def _chosen(self, raw: Any) -> Any:
        named = raw if isinstance(raw, Mapping) and "obs" in raw else {"obs": raw}
        if not self.critic_only:
            return named["obs"]
        states = named["states"] if "states" in named else self.env.get_state()
        return {POLICY: named["obs"], CRITIC: states}


def _single_space(env: Any, name: str) -> Any:
    if (space := getattr(env, f"single_{name}", None)) is None:
        raise UsageError(f"An Isaac Lab env has a single_{name}, and {type(env).__name__} none.")
    if name == "observation_space" and not isinstance(getattr(space, "spaces", None), Mapping):
        raise UsageError(f'single_{name} must be a Dict with the key "policy", not {space}.')
    return space


def _cloned(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _cloned(part) for key, part in value.items()}
    return tuple(map(_cloned, value)) if isinstance(value, tuple) else value.clone()
