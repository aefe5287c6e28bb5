"""AMP teaches a style that the env's reward says nothing about.

rltool train agent=amp env=examples/amp_circle.py:Skater

Its preset sets agent.task_weight=0 and agent.style_weight=1.
`info/off_circle` and `info/turn` in TensorBoard show the skater settle on the reference motion:
0 and 0.2. With agent=ppo it stands still, which is all that the env pays for.
"""

import gymnasium
import numpy as np
from gymnasium import spaces

RADIUS, TURN, TOP_SPEED, STEPS = 0.5, 0.2, 0.15, 64


class Skater(gymnasium.Env):
    """A point on a rink, which pays for effort. The reference skates a circle, anticlockwise."""

    observation_space = action_space = spaces.Box(-1, 1, (2,))
    amp_observation_space = spaces.Box(-2, 2, (4,))  # a position, and the move from it

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.path = [complex(*self.np_random.uniform(-0.7, 0.7, 2))]
        return as_pairs(self.path[0]), {}

    def step(self, action):
        before = self.path[-1]
        position = np.clip(as_pairs(before) + TOP_SPEED * action, -1, 1)
        self.path.append(complex(*position))
        info = {"amp_obs": as_pairs(before, self.path[-1] - before)}
        if is_over := len(self.path) > STEPS:
            late = np.array(self.path[STEPS // 2 :])
            info["off_circle"] = abs(abs(late) - RADIUS).mean()
            info["turn"] = np.angle(late[1:] * late[:-1].conj()).mean()
        return position, -float(action @ action), False, is_over, info

    def collect_reference_motions(self, count):
        angle, wobble = self.np_random.uniform(0, 2 * np.pi, count), self.np_random.normal
        before = (RADIUS + wobble(0, 0.02, count)) * np.exp(1j * angle)
        after = (RADIUS + wobble(0, 0.02, count)) * np.exp(1j * (angle + TURN))
        return as_pairs(before, after - before)


def as_pairs(*points):
    """Complex numbers as their real and imaginary parts, on the last axis."""
    return np.stack(points, -1).astype(np.complex64).view(np.float32)
