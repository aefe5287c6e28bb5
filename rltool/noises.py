"""Where the randomness of acting comes from. A policy takes it as an input, and has none itself."""

from typing import Any

import numpy as np

from rltool.arrays import Array, to_numpy, true_rows
from rltool.seeding import Draw, RandomBlocks
from rltool.settings import Count, Fraction, NonNegative, Positive, checked

__all__ = ["EpsilonGreedy", "GaussianNoise", "Noise", "OrnsteinUhlenbeckNoise"]


def draw_positive(generator: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Uniform in (0, 1]."""
    return 1 - generator.random(shape, np.float32)


class Noise:
    """Gives a `[rows, size]` array for each step, drawn apart for each row.

    A subclass overrides `draw` for the raw numbers, `sample` for what becomes of them, or both.
    """

    def start(self, rows: int, size: int, generator: np.random.Generator) -> None:
        self._blocks = RandomBlocks(generator, self.draw, (rows, size))

    def draw(self, generator: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """The raw numbers, for many steps at once. By default they are standard normal."""
        return generator.standard_normal(shape, np.float32)

    def sample(self, first: Array | None = None) -> np.ndarray:
        """`first` marks the rows whose episode has just begun."""
        return self._blocks.next()

    def sample_ahead(self, steps: int) -> np.ndarray | None:
        """That many samples at once, unless `sample` may need to know `first`."""
        return None

    def advance(self, timesteps: int, budget: int | None) -> None:
        """Moves the schedule to this point of the run."""

    def metrics(self) -> dict[str, float]:
        return {}

    def state_dict(self) -> dict[str, Any]:
        return self._blocks.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._blocks.load_state_dict(state)


class SamplingNoise(Noise):
    """The numbers that a stochastic head turns into a sample of its own distribution.

    A row keeps its numbers for `steps` steps, or until its episode ends.
    """

    def __init__(self, draw: Draw, steps: int = 1) -> None:
        self._draw, self._steps = draw, steps

    def start(self, rows: int, size: int, generator: np.random.Generator) -> None:
        super().start(rows, size, generator)
        self._kept, self._age = np.zeros((rows, size), np.float32), np.zeros(rows, np.int64)

    def draw(self, generator: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return self._draw(generator, shape)

    def sample(self, first: Array | None = None) -> np.ndarray:
        fresh = self._blocks.next()
        if self._steps == 1:
            return fresh
        if first is not None:
            self._age[true_rows(first)] = 0
        np.copyto(self._kept, fresh, where=self._age[:, None] % self._steps == 0)
        self._age += 1
        return self._kept

    def sample_ahead(self, steps: int) -> np.ndarray | None:
        return self._blocks.take(steps) if self._steps == 1 else None

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"kept": self._kept, "age": self._age}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._kept[:], self._age[:] = to_numpy(state["kept"]), to_numpy(state["age"])


class _FadingNoise(Noise):
    """Its `level` goes in a straight line from `initial` to `final`, and stays there."""

    _name = "noise_scale"
    _share_of_run = 1.0  # how long that takes, unless told
    _USUAL_BUDGET = 100_000  # for a loop that has not said how long it is

    def __init__(self, initial: float, final: float, decay_timesteps: int | None) -> None:
        self.level = self._initial = initial
        self._final, self._decay_timesteps = final, decay_timesteps

    def advance(self, timesteps: int, budget: int | None) -> None:
        length = self._decay_timesteps or self._share_of_run * (budget or self._USUAL_BUDGET)
        self.level = self._initial + (self._final - self._initial) * min(timesteps / length, 1)

    def metrics(self) -> dict[str, float]:
        return {f"policy/{self._name}": self.level}

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"level": self.level}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.level = state["level"]


class GaussianNoise(_FadingNoise):
    """Added to actions in [-1, 1]. Its scale goes from 1 to `final_scale` over the run."""

    @checked
    def __init__(
        self,
        mean: float = 0.0,
        std: NonNegative = 0.1,
        clip: Positive | None = None,
        final_scale: NonNegative = 1.0,
        decay_timesteps: Count | None = None,
    ) -> None:
        super().__init__(1.0, final_scale, decay_timesteps)
        self._mean, self._std, self._clip = mean, std, clip

    def draw(self, generator: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        noise = self._mean + self._std * super().draw(generator, shape)
        return noise if self._clip is None else noise.clip(-self._clip, self._clip)

    def sample(self, first: Array | None = None) -> np.ndarray:
        return self.level * super().sample()

    def sample_ahead(self, steps: int) -> np.ndarray | None:
        is_own = type(self).sample is GaussianNoise.sample
        return self.level * self._blocks.take(steps) if is_own else None


class OrnsteinUhlenbeckNoise(_FadingNoise):
    """A walk that each step pulls back by `theta` and shakes by `sigma`; every episode starts at 0.

    Its scale follows the same schedule as `GaussianNoise`'s.
    """

    @checked
    def __init__(
        self,
        theta: Fraction = 0.15,
        sigma: NonNegative = 0.2,
        final_scale: NonNegative = 1.0,
        decay_timesteps: Count | None = None,
    ) -> None:
        super().__init__(1.0, final_scale, decay_timesteps)
        self._theta, self._sigma = theta, sigma

    def start(self, rows: int, size: int, generator: np.random.Generator) -> None:
        super().start(rows, size, generator)
        self._position = np.zeros((rows, size), np.float32)

    def sample(self, first: Array | None = None) -> np.ndarray:
        if first is not None and (rows := true_rows(first)):
            self._position[rows] = 0
        self._position += self._sigma * super().sample() - self._theta * self._position
        return self.level * self._position

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"position": self._position}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._position[:] = to_numpy(state["position"])


class EpsilonGreedy(_FadingNoise):
    """A random discrete action with probability epsilon, which falls for a tenth of the run."""

    _name = "epsilon"
    _share_of_run = 0.1

    @checked
    def __init__(
        self,
        initial_epsilon: Fraction = 1.0,
        final_epsilon: Fraction = 0.05,
        decay_timesteps: Count | None = None,
    ) -> None:
        super().__init__(initial_epsilon, final_epsilon, decay_timesteps)

    def start(self, rows: int, size: int, generator: np.random.Generator) -> None:
        super().start(rows, 1 + size, generator)  # the first column decides whether to explore
        self._greedy = np.zeros((rows, size), np.float32)

    def draw(self, generator: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return draw_positive(generator, shape)

    def sample(self, first: Array | None = None) -> np.ndarray:
        """A number for each action: all 0 to act greedily, or random, and the largest is taken."""
        numbers = self._blocks.next()
        if len(numbers) == 1 and numbers.item(0) > self.level:  # the hot path of one env
            return self._greedy
        return self._where_exploring(numbers)

    def sample_ahead(self, steps: int) -> np.ndarray | None:
        is_own = type(self).sample is EpsilonGreedy.sample
        return self._where_exploring(self._blocks.take(steps)) if is_own else None

    def _where_exploring(self, numbers: np.ndarray) -> np.ndarray:
        return numbers[..., 1:] * (numbers[..., :1] <= self.level)
