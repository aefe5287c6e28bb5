"""The user's own multi-agent env that a stored run was trained on. Its snapshot needs it as is."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Relay(ParallelEnv):
    """Two runners and a coach, who leaves early, are paid for telling the sign of the wind."""

    metadata = {"name": "relay"}  # noqa: RUF012
    possible_agents, render_mode = ["first", "second", "coach"], None
    state_space = spaces.Box(-1, 1, (2,))

    def observation_space(self, agent):
        return spaces.Box(-1, 1, (1 if agent == "coach" else 2,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def state(self):
        return self.wind

    def look(self):
        self.wind = self.generator.uniform(-1, 1, 2).astype(np.float32)
        return {name: self.wind[: 1 if name == "coach" else 2] for name in self.agents}

    def reset(self, seed=None, options=None):
        if seed is not None or not hasattr(self, "generator"):
            self.generator = np.random.default_rng(seed)
        self.agents, self.steps = list(self.possible_agents), 0
        return self.look(), {}

    def step(self, actions):
        self.steps += 1
        rewards = {name: float(action == (self.wind[0] > 0)) for name, action in actions.items()}
        terminated = {name: name == "coach" and self.steps == 4 for name in self.agents}
        truncated = dict.fromkeys(self.agents, self.steps == 7)
        observations = self.look()
        self.agents = [name for name in self.agents if not (terminated[name] or truncated[name])]
        return observations, rewards, terminated, truncated, {}
