"""More of the user's own code, for the kinds of run that format 2 added. It must not change."""

import gymnasium
import numpy as np
from gymnasium import spaces

import rltool


class Slider(gymnasium.Env):
    """Is to be pushed to a goal that is at most `reach` away."""

    place = spaces.Box(-9, 9, (1,))
    observation_space = spaces.Dict(achieved_goal=place, desired_goal=place)
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self):
        self.reach, self.grip = 3.0, 1.0

    def look(self):
        return {"achieved_goal": self.at.copy(), "desired_goal": self.goal.copy()}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at, self.steps = np.zeros(1, np.float32), 0
        self.goal = np.float32([self.np_random.uniform(-self.reach, self.reach)])
        return self.look(), {}

    def step(self, action):
        self.at += self.grip * action
        self.steps += 1
        reward = float(self.compute_reward(self.at, self.goal, {}))
        return self.look(), reward, False, self.steps == 6, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -1.0 * (np.abs(achieved_goal - desired_goal).max(-1) > 0.5)


class Gearbox(Slider):
    action_space = spaces.Dict(gear=spaces.Discrete(2), push=spaces.Box(-1, 1, (1,)))

    def step(self, action):
        return super().step(action["push"] / (1 + int(action["gear"])))


class Camera(gymnasium.Env):
    observation_space, action_space = spaces.Box(0, 255, (12, 12, 1), np.uint8), spaces.Discrete(2)

    def look(self):
        return self.np_random.integers(256, size=(12, 12, 1), dtype=np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.look(), {}

    def step(self, action):
        return self.look(), float(action), bool(self.np_random.random() < 0.2), False, {}


class Tally(rltool.Callback):
    rounds = 0

    def after_learning(self, run):
        self.rounds += 1

    def state_dict(self):
        return {"rounds": self.rounds}

    def load_state_dict(self, state):
        self.rounds = state["rounds"]
