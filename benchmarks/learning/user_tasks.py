"""Small problems like those that users bring, in their own units and with nothing scaled."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete


class Task(gymnasium.Env):
    """`begin` sets the state, `advance` gives a step's reward, and `show` the observation."""

    steps: int  # in an episode, unless `is_over` comes first
    is_over = False

    def __init__(self):
        self.reset(seed=0)
        self.observation_space = Box(-np.inf, np.inf, self.observe().shape)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.is_over = 0, False
        self.begin(self.np_random)
        return self.observe(), {}

    def step(self, action):
        reward = float(self.advance(action, self.np_random))
        self.time += 1
        return self.observe(), reward, bool(self.is_over), self.time == self.steps, {}

    def observe(self):
        return np.float32(self.show())

    def clock(self, period):
        return np.sin(2 * np.pi * self.time / period), np.cos(2 * np.pi * self.time / period)


class Warehouse(Task):
    """A year of seasonal demand. An order takes three days, and only what is in stock sells."""

    steps, action_space = 365, Box(0, 100, (1,))

    def begin(self, random):
        self.stock, self.ordered = 60.0, [0.0, 0.0, 0.0]

    def advance(self, action, random):
        amount = self.amount(action)
        self.stock = min(self.stock + self.ordered.pop(0), 400)
        self.ordered.append(amount)
        sold = min(self.stock, random.poisson(30 + 20 * self.clock(365)[0]))
        self.stock -= sold
        return 5 * sold - 3 * amount - 0.2 * self.stock

    def amount(self, action):
        return float(action[0])

    def show(self):
        return [self.stock, *self.ordered, *self.clock(365)]


class Pallets(Warehouse):
    """The warehouse, with orders in pallets of 20 and a fee for each delivery."""

    action_space = Discrete(6)

    def amount(self, action):
        return 20.0 * action

    def advance(self, action, random):
        return super().advance(action, random) - 25 * (action > 0)


class Queues(Task):
    """Each job goes to one of three servers of different speeds, or is turned away for a fine."""

    steps, action_space = 500, Discrete(4)

    def begin(self, random):
        self.waiting, self.size = np.zeros(3), random.integers(1, 6)

    def advance(self, action, random):
        if action < 3:
            self.waiting[action] += self.size
        self.waiting = np.clip(self.waiting - random.poisson([0.5, 1.0, 1.5]), 0, 100)
        self.size = random.integers(1, 6)
        return -0.5 * self.waiting.sum() - 20 * (action == 3)

    def show(self):
        return [*self.waiting, self.size]


class Thermostat(Task):
    """A week of quarter hours. The heater is off, low or high, and power is dear in the evening."""

    steps, action_space = 672, Discrete(3)

    def begin(self, random):
        self.inside, self.weather = random.uniform(15, 22), random.uniform(-5, 10)

    def advance(self, action, random):
        self.weather += random.normal(0, 0.1)
        outside = self.weather - 4 * self.clock(96)[1]
        self.inside += 0.03 * (outside - self.inside) + 0.5 * action
        price = 0.6 if 68 <= self.time % 96 < 84 else 0.2
        return -price * action - 0.5 * max(0, abs(self.inside - 21) - 1)

    def show(self):
        return [self.inside, self.weather, *self.clock(96)]


class Maintenance(Task):
    """Four machines wear and then fail. One can be serviced each day, and stands still for it."""

    steps, action_space = 200, Discrete(5)

    def begin(self, random):
        self.wear = random.uniform(0, 50, 4)

    def advance(self, action, random):
        self.wear += random.gamma(2, [0.5, 1, 1.5, 2])
        fails = random.random(4) < (self.wear / 130) ** 4
        self.wear[fails] = 0
        if action < 4:
            self.wear[action] = 0
        return 400 - 2000 * fails.sum() - 300 * (action < 4)

    def show(self):
        return self.wear


class Cargo(Task):
    """Fifty parcels are offered, one by one, for a hold of 1,000 kg."""

    steps, action_space = 50, Discrete(2)

    def begin(self, random):
        self.room = 1000.0
        self.offer(random)

    def offer(self, random):
        self.weight, self.fee = random.uniform(10, 150), random.uniform(10, 300)

    def advance(self, action, random):
        fee, is_taken = self.fee, action == 1 and self.weight <= self.room
        self.room -= self.weight * is_taken
        self.is_over = self.time == self.steps - 1
        self.offer(random)
        return fee * is_taken

    def show(self):
        return [self.room, self.weight, self.fee, self.steps - self.time]


class Battery(Task):
    """A month of hours, in which it buys and sells up to 5 kW at a price that follows the day."""

    steps, action_space = 720, Box(-5, 5, (1,))

    def begin(self, random):
        self.charge, self.surprise = 10.0, 0.0

    @property
    def price(self):
        return 0.25 + 0.12 * self.clock(24)[0] + self.surprise

    def advance(self, action, random):
        bought = np.clip(action[0], -self.charge, 20 - self.charge)
        self.charge += bought
        cost = self.price * bought + 0.02 * abs(bought)
        self.surprise = 0.8 * self.surprise + random.normal(0, 0.03)
        return -cost

    def show(self):
        return [self.charge, self.price, *self.clock(24)]


class Tanks(Task):
    """A pump fills one tank, which drains into another. That one's level is to follow a target."""

    steps, action_space = 300, Box(0, 10, (1,))

    def begin(self, random):
        self.levels, self.target = random.uniform(0, 100, 2), random.uniform(20, 80)

    def advance(self, action, random):
        flows = 0.7 * np.sqrt(self.levels)
        self.levels = np.clip(self.levels + np.array([action[0], flows[0]]) - flows, 0, 150)
        if random.random() < 0.01:
            self.target = random.uniform(20, 80)
        return -abs(self.levels[1] - self.target)

    def show(self):
        return [*self.levels, self.target]


class Fares(Task):
    """A price for each of the 60 days before a flight with 120 seats. Late buyers pay more."""

    steps, action_space = 60, Box(50, 500, (1,))

    def begin(self, random):
        self.seats, self.interest = 120, random.uniform(6, 14)

    def advance(self, action, random):
        price, willing = float(action[0]), 60 + 2.5 * self.time
        sold = min(self.seats, random.poisson(self.interest * np.exp(-price / willing)))
        self.seats -= sold
        self.is_over = self.time == self.steps - 1 or not self.seats
        return price * sold

    def show(self):
        return [self.seats, self.steps - self.time, self.interest]


class Drone(Task):
    """Two rotors, in newtons, are to bring it to the origin of a plane and keep it there."""

    steps, action_space = 250, Box(0, 10, (2,))

    def begin(self, random):
        self.pose, self.speed = random.uniform(-1, 1, 3) * [2, 2, 0.3], np.zeros(3)

    def advance(self, action, random):
        lift, angle = action.sum(), self.pose[2]
        push = [-lift * np.sin(angle), lift * np.cos(angle) - 9.81, action[1] - action[0]]
        self.speed += 0.04 * (np.array(push) - 0.5 * self.speed)
        self.pose += 0.04 * self.speed
        distance = np.hypot(*self.pose[:2])
        self.is_over = distance > 5 or abs(self.pose[2]) > 1.5
        return 1 / (1 + distance)

    def show(self):
        return [*self.pose, *self.speed]
