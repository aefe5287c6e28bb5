"""Two of Gymnasium's envs as compiled ones, with its constants, its draws and its pictures."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rltool.envs.compiled.env import CompiledEnv

_TRACK_END, _FALLEN = 2.4, math.radians(12)
_FASTEST, _STRONGEST = 8.0, 2.0


class _DrawnByGymnasium(CompiledEnv):
    original: str

    def render(self) -> Any:
        if "_painter" not in vars(self):
            self._painter: Any = gymnasium.make(
                self.original, render_mode=self.render_mode
            ).unwrapped
        self._pose(self._painter)
        return self._painter.render()

    def _pose(self, painter: Any) -> None:
        painter.state = self.observation

    def close(self) -> None:
        if "_painter" in vars(self):
            self._painter.close()

    def __getstate__(self) -> dict[str, Any]:
        return {key: x for key, x in super().__getstate__().items() if key != "_painter"}


def _stand_pole(state: Any, random: np.random.Generator) -> None:
    for index in range(4):
        state.observation[index] = random.uniform(-0.05, 0.05)


def _push_cart(state: Any, action: int, random: np.random.Generator) -> tuple[float, bool, bool]:
    """The equations of Barto, Sutton and Anderson 1983, without friction, in Euler's steps."""
    _, speed, angle, spin = state.observation
    sine, cosine = math.sin(angle), math.cos(angle)
    mass, moment = state.masscart + state.masspole, state.masspole * state.length
    push = (state.force_mag * (2 * action - 1) + moment * spin**2 * sine) / mass
    inertia = state.length * (4 / 3 - state.masspole * cosine**2 / mass)
    turning = (state.gravity * sine - cosine * push) / inertia
    for index, change in enumerate((speed, push - moment * turning * cosine / mass, spin, turning)):
        state.observation[index] += state.tau * change
    has_failed = abs(state.observation[0]) > _TRACK_END or abs(state.observation[2]) > _FALLEN
    return 1.0, has_failed, False


class CartPole(_DrawnByGymnasium, reset=_stand_pole, step=_push_cart):
    original = "CartPole-v1"
    metadata = {"render_modes": ["rgb_array"], "render_fps": 50}  # noqa: RUF012
    initial_state = {  # noqa: RUF012
        **{"gravity": 9.8, "masscart": 1.0, "masspole": 0.1},
        **{"length": 0.5, "force_mag": 10.0, "tau": 0.02},
    }

    def __init__(self, render_mode: str | None = None, **values: Any) -> None:
        high = np.array([2 * _TRACK_END, np.inf, 2 * _FALLEN, np.inf], np.float32)
        self.observation_space, self.action_space = spaces.Box(-high, high), spaces.Discrete(2)
        super().__init__(render_mode, **values)


def _show_pendulum(state: Any) -> None:
    state.observation[0], state.observation[1] = math.cos(state.angle), math.sin(state.angle)
    state.observation[2] = state.spin


def _drop_pendulum(state: Any, random: np.random.Generator) -> None:
    state.angle, state.spin = random.uniform(-math.pi, math.pi), random.uniform(-1.0, 1.0)
    _show_pendulum(state)


def _twist(state: Any, action: np.ndarray, random: np.random.Generator) -> tuple[float, bool, bool]:
    torque = min(max(action[0], -_STRONGEST), _STRONGEST)
    from_upright = (state.angle + math.pi) % (2 * math.pi) - math.pi
    cost = from_upright**2 + 0.1 * state.spin**2 + 0.001 * torque**2
    turning = 1.5 * state.g / state.l * math.sin(state.angle) + 3 / (state.m * state.l**2) * torque
    state.spin = min(max(state.spin + turning * state.dt, -_FASTEST), _FASTEST)
    state.angle += state.spin * state.dt
    _show_pendulum(state)
    return -cost, False, False


class Pendulum(_DrawnByGymnasium, reset=_drop_pendulum, step=_twist):
    original = "Pendulum-v1"
    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012
    initial_state = {"angle": 0.0, "spin": 0.0, "g": 10.0, "m": 1.0, "l": 1.0, "dt": 0.05}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, **values: Any) -> None:
        high = np.array([1, 1, _FASTEST], np.float32)
        self.observation_space = spaces.Box(-high, high)
        self.action_space = spaces.Box(-_STRONGEST, _STRONGEST, (1,))
        super().__init__(render_mode, **values)

    def _pose(self, painter: Any) -> None:
        painter.state, painter.last_u = np.array([self.angle, self.spin]), None
