"""Small envs with Gymnasium-Robotics' goal interface."""

import gymnasium
import numpy as np
from gymnasium import spaces


def goal_space(goal):
    return spaces.Dict(observation=goal, achieved_goal=goal, desired_goal=goal)


class BitFlip(gymnasium.Env):
    """The task of the hindsight paper: flip one bit a step until all match the goal's."""

    def __init__(self, bits=10):
        self.observation_space = goal_space(spaces.MultiBinary(bits))
        self.action_space, self.bits = spaces.Discrete(bits), bits

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.goal = self.np_random.integers(2, size=(2, self.bits), dtype=np.int8)
        self.steps = 0
        return self.observe(), {}

    def observe(self):
        state = self.state.copy()
        return {"observation": state, "achieved_goal": state, "desired_goal": self.goal.copy()}

    def step(self, action):
        self.state[action] ^= 1
        self.steps += 1
        reward = float(self.compute_reward(self.state, self.goal, {}))
        return (
            self.observe(),
            reward,
            reward == 0,
            self.steps == self.bits,
            {"is_success": not reward},
        )

    def compute_reward(self, achieved_goal, desired_goal, info):
        return self.compute_terminated(achieved_goal, desired_goal, info) - 1.0

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return ~(achieved_goal ^ desired_goal).any(-1)  # which floats would not allow


class Reach(gymnasium.Env):
    """A point moves to a goal whose second element is always 0. Its methods take one pair."""

    observation_space = goal_space(spaces.Box(-np.inf, np.inf, (2,), np.float64))
    action_space = spaces.Box(-1, 1, (2,))
    radius = 0.2

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.uniform(-1, 1, (2, 2)) * [[1, 1], [1, 0]]
        self.steps = 0
        return self.observe(), {}

    def observe(self):
        return {"observation": self.place, "achieved_goal": self.place, "desired_goal": self.goal}

    def step(self, action):
        self.place, self.steps = self.place + 0.3 * action.astype(float), self.steps + 1
        is_there = bool(np.linalg.norm(self.place - self.goal) < self.radius)
        return self.observe(), float(is_there), is_there, self.steps == 12, {"is_success": is_there}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return float(np.linalg.norm(achieved_goal - desired_goal) < self.radius)

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return bool(np.linalg.norm(achieved_goal - desired_goal) < self.radius)
