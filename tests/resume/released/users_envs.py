"""The user's own file that the stored runs were trained on. Their snapshots need it unchanged."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Guess(gymnasium.Env):
    """Pays for telling whether the observation's first number is above `middle`."""

    action_space = spaces.Discrete(2)

    def look(self):
        self.seen = self.draw()
        return self.seen

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.look(), {}

    def step(self, action):
        reward = float(action == (np.ravel(self.seen)[0] > self.middle))
        self.steps += 1
        return self.look(), reward, False, self.steps == 7, {}


class Prices(Guess):
    observation_space, middle = spaces.Box(0, 50, (3, 2, 2)), 25

    def draw(self):
        return self.np_random.uniform(0, 50, (3, 2, 2)).astype(np.float32)


class Tiles(Guess):
    observation_space, middle = spaces.Box(0, 255, (2, 2, 3), np.uint8), 4

    def draw(self):
        return self.np_random.integers(10, size=(2, 2, 3), dtype=np.uint8)


class Rooms(Guess):
    observation_space, middle = spaces.Discrete(1200), 600

    def draw(self):
        return int(self.np_random.integers(12)) * 100


class Shop(gymnasium.Env):
    observation_space = spaces.Dict(stock=spaces.Box(0, 99, (1,)), day=spaces.Discrete(7))
    action_space = spaces.Box(0, 9, (1,))

    def __init__(self, price=2.0):
        self.price, self.demand, self.sales = price, np.arange(7.0), []

    def look(self):
        return {"stock": np.float32([self.stock]), "day": len(self.sales) % 7}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock, self.sales = float(self.np_random.integers(9)), []
        return self.look(), {}

    def step(self, action):
        self.stock += float(action[0])
        self.sales.append(min(self.stock, self.demand[len(self.sales) % 7]))
        self.stock -= self.sales[-1]
        reward = self.price * self.sales[-1] - float(action[0])
        return self.look(), reward, False, len(self.sales) == 9, {}
