"""Small envs with a rule each, whose logged steps can be told in advance."""

import gymnasium
import numpy as np
from gymnasium import spaces

import rltool

HERE = "tests.datasets.kit"


class Dial(gymnasium.Env):
    """Counts its steps and pays the action, in units of its own. `falls` ends it for good."""

    observation_space = spaces.Box(0, 9, (1,))
    action_space = spaces.Box(10, 30, (1,))

    def __init__(self, length=3, falls=False):
        self.length, self.falls = length, falls

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        is_over = self.time == self.length
        ends = is_over and self.falls, is_over and not self.falls
        return np.float32([self.time]), float(action[0]), *ends, {}


def turn_up(observation):
    return 10 + 10 * observation


class Stall(gymnasium.Env):
    """Has every kind of part, a mixed action and masks. It pays 1 for doing as `serve` does."""

    observation_space = spaces.Dict(
        day=spaces.Discrete(3, start=1), queue=spaces.Box(0, 100, (2,)), open=spaces.MultiBinary(2)
    )
    action_space = spaces.Dict(amount=spaces.Box(0, 100, (1,)), counter=spaces.Discrete(3, start=5))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.look()

    def look(self):
        random = self.np_random
        self.seen = {
            "day": int(random.integers(1, 4)),
            "queue": random.uniform(0, 100, 2).astype(np.float32),
            "open": random.integers(2, size=2, dtype=np.int8),
        }
        return self.seen, {"action_mask": np.int8([1, *self.seen["open"]])}

    def step(self, action):
        assert action["counter"] == 5 or self.seen["open"][action["counter"] - 6]
        best = serve(self.seen)
        is_near = abs(action["amount"][0] - best["amount"][0]) < 10
        reward, self.time = float(is_near and action["counter"] == best["counter"]), self.time + 1
        observation, info = self.look()
        return observation, reward, self.time == 4, False, info


def serve(observation):
    wanted = observation["day"] - 1
    is_open = wanted == 0 or observation["open"][wanted - 1]
    return {"amount": observation["queue"][:1], "counter": 5 + wanted * int(is_open)}


class Camera(gymnasium.Env):
    """Shows noise, which no lossy format keeps."""

    observation_space = spaces.Box(0, 255, (40, 40, 3), np.uint8)
    action_space = spaces.Discrete(2)

    @staticmethod
    def picture(time):
        return np.random.default_rng(time).integers(256, size=(40, 40, 3), dtype=np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.picture(0), {}

    def step(self, action):
        self.time += 1
        return self.picture(self.time), 0.0, self.time == 2, False, {}


def recorded(folder, policy, env, episodes, **options):
    return rltool.load_dataset(
        rltool.record(policy, env, output=folder, episodes=episodes, **options).path
    )


def arrays_of(dataset):
    names = ("action", "reward", "terminated", "truncated", "valid")
    return {name: getattr(dataset, name).tolist() for name in names} | {
        "observation": [part.tolist() for part in dataset.observation],
        "mask": None if dataset.mask is None else dataset.mask[dataset.valid].tolist(),
    }
