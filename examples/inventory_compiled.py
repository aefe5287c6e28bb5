"""The shop of inventory.py as a compiled env, which docs/compiled.md explains.

rltool train env=examples/inventory_compiled.py:Shop eval_env.kwargs.days=validation
"""

import inventory
import numpy as np
from inventory import COST, DELIVERY_FEE, EPISODE_DAYS, PRICE, SALE_DEMAND, SALE_PRICE

from rltool.envs import CompiledEnv

DEMAND, FORECAST = map(np.array, inventory.read_records())


def reset(state, random):
    state.day = random.integers(state.first_day + 7, state.end_day - EPISODE_DAYS)
    state.closing_day = state.day + EPISODE_DAYS
    state.stock[0] = 0
    look_at_the_day(state)


def step(state, action, random):
    fresh, is_sale, stock = round(action.order[0]), action.sale == 1, int(state.stock[0])
    state.demand = round(DEMAND[state.day] * (SALE_DEMAND if is_sale else 1))
    sold = min(state.demand, stock + fresh)
    state.wasted = max(stock - sold, 0)  # Yesterday's boxes are sold first.
    state.sold_out = sold < state.demand
    state.stock[0] += fresh - sold - state.wasted
    state.day += 1
    look_at_the_day(state)
    bill = fresh * COST + (DELIVERY_FEE if fresh else 0)
    profit = sold * (SALE_PRICE if is_sale else PRICE) - bill
    return profit, False, state.day == state.closing_day


def look_at_the_day(state):
    state.weekday = state.day % 7
    state.forecast[0] = FORECAST[state.day]
    for index in range(7):
        state.last_week[index] = DEMAND[state.day - 7 + index]


class Shop(CompiledEnv, reset=reset, step=step):
    """The state has the observation's four fields too."""

    observation_space = inventory.Shop.observation_space
    action_space = inventory.Shop.action_space
    info_keys = ("demand", "wasted", "sold_out")

    def __init__(self, days="train"):
        first_day, end_day = inventory.STRETCHES[days]
        self.initial_state = {
            "first_day": first_day,
            "end_day": end_day,
            "day": 0,
            "closing_day": 0,
        }
        self.initial_state |= {"demand": 0, "wasted": 0, "sold_out": False}
        super().__init__()
