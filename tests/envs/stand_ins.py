"""Plain envs behind the protocols of other packages, as their sources and docs define them."""

import sys
from types import ModuleType, SimpleNamespace

import dm_env
import gymnasium
import numpy as np
import torch
from dm_env import specs
from gymnasium import spaces
from gymnasium.vector.utils import batch_space


def installer(monkeypatch):
    """A function that makes a module of some attributes, for the time of a test."""

    def install(name, **attributes):
        module = ModuleType(name)
        vars(module).update(attributes)
        monkeypatch.setitem(sys.modules, name, module)

    return install


class FourTuples:
    """Gym before 0.26."""

    def __init__(self, env):
        self.inner, self.next_seed = env, None
        self.observation_space, self.action_space = env.observation_space, env.action_space

    def seed(self, seed):
        self.next_seed = seed

    def reset(self):
        seed, self.next_seed = self.next_seed, None
        return self.inner.reset(seed=seed)[0]

    def step(self, action):
        observation, reward, terminated, truncated, info = self.inner.step(action)
        limit = {"TimeLimit.truncated": not terminated} if truncated else {}
        return observation, reward, terminated or truncated, info | limit


class TimeSteps(dm_env.Environment):
    def __init__(self, env):
        self.inner = env

    def observation_spec(self):
        return specs.Array(self.inner.observation_space.shape, np.float32)

    def action_spec(self):
        return specs.DiscreteArray(self.inner.action_space.n)

    def reset(self):
        return dm_env.restart(self.inner.reset()[0])

    def step(self, action):
        observation, reward, terminated, truncated, _ = self.inner.step(action)
        if terminated:
            return dm_env.termination(reward, observation)
        return (dm_env.truncation if truncated else dm_env.transition)(reward, observation)


class Simulation:
    """Buffers on a device that each step writes in place. A state is ten times the observation."""

    def __init__(self, makers, states=False, device="cpu"):
        self.copies = [make() for make in makers]
        self.num_envs, self.device = len(makers), device
        self.spaces = self.copies[0].observation_space, self.copies[0].action_space
        self.obs_buf = torch.zeros(self.num_envs, *self.spaces[0].shape, device=device)
        self.rew_buf = torch.zeros(self.num_envs, device=device)
        self.reset_buf = torch.ones(self.num_envs, dtype=torch.long, device=device)
        self.progress_buf = torch.zeros_like(self.reset_buf)
        self.terminated, self.time_outs = self.progress_buf.bool(), self.progress_buf.bool()
        self.num_states = self.obs_buf.shape[1] * states
        self.state_box = spaces.Box(-np.inf, np.inf, (self.num_states,))

    def advance(self, actions):
        """Rows that are flagged for a reset get it in place of a step."""
        assert actions.device == self.obs_buf.device, "Actions must stay on the env's device."
        flagged = self.reset_buf.tolist()
        self.restart_flagged()
        for row, action in enumerate(actions.cpu().numpy()):
            if flagged[row]:
                self.rew_buf[row], self.terminated[row], self.time_outs[row] = 99, False, False
                continue
            observation, reward, terminated, truncated, _ = self.copies[row].step(action)
            self.obs_buf[row], self.rew_buf[row] = torch.as_tensor(observation), float(reward)
            self.terminated[row], self.time_outs[row] = bool(terminated), bool(truncated)
            self.progress_buf[row] += 1
        self.reset_buf[:] = self.terminated | self.time_outs

    def restart_flagged(self):
        for row in self.reset_buf.nonzero()[:, 0].tolist():
            self.obs_buf[row] = torch.as_tensor(self.copies[row].reset()[0])
            self.reset_buf[row] = self.progress_buf[row] = 0

    def get_state(self):
        return 10 * self.obs_buf[:, : self.num_states]


class IsaacLabEnv(Simulation, gymnasium.Env):
    """With `final_obs` it is version 3, which can give those but has to be told to."""

    def __init__(self, makers, final_obs=False, **options):
        super().__init__(makers, **options)
        self.extras = {}
        self.cfg = SimpleNamespace(**{"compute_final_obs": False} if final_obs else {})
        groups = {"policy": self.spaces[0]} | (
            {"critic": self.state_box} if self.num_states else {}
        )
        self.single_observation_space, self.single_action_space = (
            spaces.Dict(groups),
            self.spaces[1],
        )
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed=None, options=None):
        self.reset_buf[:] = 1
        self.restart_flagged()
        return self.groups(), self.extras

    def step(self, actions):
        assert actions.ndim == 2
        self.advance(actions.reshape(self.action_space.shape))
        if self.reset_buf.any():
            self.extras["log"] = {"height": torch.tensor(1.5, device=self.device)}
            if getattr(self.cfg, "compute_final_obs", False):
                self.extras["final_obs"] = {k: v.clone() for k, v in self.groups().items()}
        self.restart_flagged()
        return self.groups(), self.rew_buf, self.terminated, self.time_outs, self.extras

    def render(self):
        return None

    def groups(self):
        return {"policy": self.obs_buf} | ({"critic": self.get_state()} if self.num_states else {})


class DirectMarlEnv(gymnasium.Env):
    """Copy `i` ends after `3 + i` steps: the first by falling, and the others at the time limit.

    The cart sees the count of steps, the poles ten and twenty times that, and the state a hundred
    times. Each is paid its action. The flag of one pole is up from the first step on.
    """

    __module__ = "isaaclab.envs.direct_marl_env"
    possible_agents, device, max_episode_length = ("pole", "cart", "other"), "cpu", 4

    def __init__(self, num_envs=2, state_space=1, final_obs=True):
        self.num_envs, self.steps = num_envs, torch.zeros(num_envs)
        self.cfg = SimpleNamespace(state_space=state_space)
        if final_obs:
            self.cfg.compute_final_obs = False
        box = spaces.Box(-np.inf, np.inf, (1,))
        self.observation_spaces = dict.fromkeys(self.possible_agents, box)
        self.action_spaces = {"pole": box, "cart": spaces.Discrete(3), "other": box}
        size = 3 if state_space < 0 else state_space
        self.state_space = spaces.Box(-np.inf, np.inf, (size,)) if size else None
        self.extras = {name: {} for name in self.possible_agents}

    def observation_space(self, agent):
        return self.observation_spaces[agent]

    def action_space(self, agent):
        return self.action_spaces[agent]

    def observe(self):
        count = self.steps[:, None]
        return {"pole": 10 * count, "cart": count.clone(), "other": 20 * count}

    def state(self):
        return 100 * self.steps[:, None]

    def reset(self, seed=None, options=None):
        self.steps[:] = 0
        return self.observe(), self.extras

    def step(self, actions):
        assert {action.shape for action in actions.values()} == {(self.num_envs, 1)}
        self.steps += 1
        copy = torch.arange(self.num_envs)
        ends = self.steps == 3 + copy
        fallen = dict.fromkeys(self.possible_agents, ends & (copy == 0)) | {"other": copy == 0}
        late = dict.fromkeys(self.possible_agents, ends & (copy > 0))
        if ends.any():
            self.extras["log"] = {"height": torch.tensor(1.5)}
            for name, last in self.observe().items():
                if getattr(self.cfg, "compute_final_obs", False):
                    self.extras[name]["final_obs"] = last
            self.steps[ends] = 0
        rewards = {name: action[:, 0].float() for name, action in actions.items()}
        return self.observe(), rewards, fallen, late, self.extras


class Preview4(Simulation):
    """IsaacGymEnvs' VecTask. Most tasks reset during the step after the end, and a few at once."""

    def __init__(self, makers, resets_at_once=False, **options):
        super().__init__(makers, **options)
        self.rl_device, self.resets_at_once = self.device, resets_at_once
        self.observation_space, self.action_space = self.spaces
        self.state_space = self.state_box

    def reset(self):
        return self.observed()

    def step(self, actions):
        self.advance(actions)
        done = self.reset_buf
        if self.resets_at_once:
            done = done.clone()
            self.restart_flagged()
        return self.observed(), self.rew_buf, done, {"time_outs": self.time_outs}

    def observed(self):
        return {"obs": self.obs_buf} | ({"states": self.get_state()} if self.num_states else {})


class Preview2:
    """rlgpu's VecTaskPython: a bare tensor, and a reset that takes one step."""

    def __init__(self, makers, **options):
        self.task = task = Simulation(makers, **options)
        self.num_envs, self.rl_device, self.num_states = task.num_envs, task.device, task.num_states
        self.observation_space, self.action_space = task.spaces
        self.get_state = task.get_state

    def reset(self):
        shape = self.num_envs, *self.action_space.shape
        return self.step(torch.zeros(shape, device=self.rl_device))[0]

    def step(self, actions):
        task = self.task
        task.advance(actions)
        return task.obs_buf, task.rew_buf, task.reset_buf, {"time_outs": task.time_outs}


class Omniverse:
    """VecEnvRLGames, which gives `states` even where they are empty.

    With a `limit` it is as the shipped tasks are, which keep that to themselves and flag no
    `time_outs`.
    """

    def __init__(self, makers, limit=None, **options):
        self._task = task = Simulation(makers, **options)
        task._max_episode_length = limit
        task.rl_device = task.device
        self.num_envs, self.state_space = task.num_envs, task.state_box
        self.observation_space, self.action_space = task.spaces

    def reset(self):
        self._task.reset_buf[:] = 1
        shape = self.num_envs, *self.action_space.shape
        return self.step(torch.zeros(shape, device=self._task.device))[0]

    def step(self, actions):
        task = self._task
        task.advance(actions)
        observed = {"obs": task.obs_buf, "states": task.get_state()}
        extras = {} if task._max_episode_length else {"time_outs": task.time_outs}
        return observed, task.rew_buf, task.reset_buf, extras


class Mjlab(IsaacLabEnv):
    """Spaces of its own, and the policy's group under `actor`."""

    def __init__(self, makers, **options):
        super().__init__(makers, **options)
        box = SimpleNamespace(low=-np.inf, high=np.inf, shape=self.spaces[0].shape, dtype="float32")
        self.single_observation_space = SimpleNamespace(spaces={"actor": box})

    def groups(self):
        return {"actor": self.obs_buf}
