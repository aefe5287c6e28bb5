"""Whole episodes, each from its own seed, with nothing learned or changed."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from statistics import fmean, pstdev
from typing import Any, NamedTuple, Protocol

from rltool.envs import BatchedEnv
from rltool.metrics import (
    RETURN,
    Reduction,
    episode_metrics,
    is_outcome,
    is_rate,
    mean_metrics,
    values_of,
)
from rltool.rollouts.loop import run_steps
from rltool.seeding import derive_seed, global_streams_seeded
from rltool.trainers.evaluation.intervals import Interval, mean_interval, rate_interval

FINAL_SEED = 0  # Every run is scored on its episodes, and `rltool eval` plays them by default.
_ENDLESS_EPISODE_CAP = 10_000


class _Played(NamedTuple):
    score: float
    length: int
    is_capped: bool
    scores: Mapping[Any, float]  # of each agent of a team
    numbers: dict[str, float]


@dataclass(frozen=True)
class Evaluation:
    """The episodes that a policy played to be scored, and how they were played."""

    returns: list[float]
    lengths: list[int]
    deterministic: bool
    seed: int
    capped_episodes: int  # those that had not ended after `max_episode_steps`
    max_episode_steps: int
    # Of a team, whose `returns` are means over its agents: each agent's mean over the episodes.
    agent_returns: dict[str, float] = field(default_factory=dict)
    numbers: list[dict[str, float]] = field(default_factory=list)  # each episode's, from `info`
    env: str = ""  # in words, where the env was made for this evaluation
    rates: list[str] = field(default_factory=list)  # known to be given, and so 0 if never seen
    reductions: dict[str, Reduction] = field(default_factory=dict)  # how `numbers` sum up the steps

    def __repr__(self) -> str:
        spread = f"std {self.std_return:.4g}, {len(self.returns):,} episodes"
        return f"<Evaluation: mean return {self.mean_return:.4g} ({spread})>"

    @property
    def mean_return(self) -> float:
        return fmean(self.returns)

    @property
    def std_return(self) -> float:
        return pstdev(self.returns)

    @property
    def metrics(self) -> dict[str, float]:
        """The mean over the episodes of `return`, `length` and each number in `info`."""
        return mean_metrics(self._episodes(), self.rates)

    @property
    def interval(self) -> Interval | None:
        """The 95% interval of `mean_return`, or None after one episode."""
        return self.intervals[RETURN]

    @property
    def intervals(self) -> dict[str, Interval | None]:
        """The 95% interval of each of the `metrics`."""
        episodes = self._episodes()
        return {name: _interval(name, values_of(name, episodes)) for name in self.metrics}

    def _episodes(self) -> list[dict[str, float]]:
        numbers = self.numbers or [{}] * len(self.returns)  # The first release saved none.
        return list(map(episode_metrics, self.returns, self.lengths, numbers))

    def scores(self) -> dict[str, Any]:
        """What a run's summary says of its final episodes."""
        return {
            "mean_return": self.mean_return,
            "std_return": self.std_return,
            "interval": self.interval and list(self.interval),
            "metrics": self.metrics,
            **({"agent_returns": self.agent_returns} if self.agent_returns else {}),
            "episodes": len(self.returns),
            "returns": self.returns,
            "capped_episodes": self.capped_episodes,
            "deterministic": self.deterministic,
        }

    def as_dict(self) -> dict[str, Any]:
        intervals = {name: ends and list(ends) for name, ends in self.intervals.items()}
        hidden = ("rates", "reductions")
        fields = {key: value for key, value in asdict(self).items() if key not in hidden}
        return self.scores() | {"intervals": intervals} | fields


def _interval(name: str, values: list[float]) -> Interval | None:
    is_count = (is_rate(name) or is_outcome(name)) and set(values) <= {0, 1}
    return rate_interval(values) if is_count else mean_interval(values)


class Player(Protocol):
    """Acts for all rows of an env: a policy, a team, a rule or chance."""

    def start_round(self, seed: int, deterministic: bool) -> None:
        """The env is about to be reset. What the player draws must follow from `seed` alone."""

    def act(self, observation: Any, first: Any) -> tuple[Any, ...]: ...


class Follower(Protocol):
    """Keeps the steps that are played: a trace, or a recording."""

    def start_round(self, episodes: range, cap: int) -> None:
        """Each copy is to play one of those episodes, for at most `cap` steps."""

    def record(self, observation: Any, acted: tuple[Any, ...], step: Any) -> None: ...


class Evaluator:
    """Plays the first episode of every row, round after round, so short ones get no extra turns."""

    def __init__(self, player: Player, env: BatchedEnv, trace: Follower | None = None) -> None:
        self._player, self._env, self._trace = player, env, trace

    def evaluate(
        self,
        episodes: int,
        seed: int,
        deterministic: bool = True,
        max_episode_steps: int | None = None,
        *,
        show: Callable[[], Any] | None = None,
        shown_episodes: int = 1,
        on_episode: Callable[[int, int], Any] | None = None,
        before_step: Callable[[], Any] = lambda: None,
    ) -> Evaluation:
        """`show` is called before each step of the first copy's first `shown_episodes`.

        `on_episode` is told the number of the episode that begins, and `episodes`. `before_step`
        is called before every step and reset, and can raise to give the evaluation up.
        """
        cap = max_episode_steps or self._env.time_limit or _ENDLESS_EPISODE_CAP
        played: list[_Played] = []
        while len(played) < episodes:
            if on_episode is not None:
                on_episode(len(played) + 1, episodes)
            if self._trace is not None:
                self._trace.start_round(range(len(played), episodes), cap)
            is_shown = len(played) < shown_episodes * self._env.num_envs
            round_seed = derive_seed(seed, "evaluation", len(played))
            shows = show if is_shown else None
            self._env.first_episode, self._env.show_moves = len(played), shows
            try:
                played += self._play_round(round_seed, deterministic, cap, shows, before_step)
            finally:
                self._env.first_episode, self._env.show_moves = 0, None
        returns, lengths, capped, scores, numbers = map(list, zip(*played[:episodes], strict=True))
        names = dict.fromkeys(name for each in scores for name in each)
        by_agent = {str(n): fmean(each[n] for each in scores if n in each) for n in names}
        return Evaluation(
            returns, lengths, deterministic, seed, sum(capped), cap, by_agent, numbers
        )

    def _play_round(
        self,
        seed: int,
        deterministic: bool,
        cap: int,
        show: Callable[[], Any] | None,
        before_step: Callable[[], Any],
    ) -> list[_Played]:
        env, rows = self._env, range(self._env.num_envs)
        record = None if self._trace is None else self._trace.record
        self._player.start_round(seed, deterministic)
        finished: dict[int, _Played] = {}
        # An env that draws from the global streams must not disturb them for training.
        with global_streams_seeded(seed):
            before_step()
            env.reset(seed)
            for _ in range(cap):
                before_step()
                if show is not None and 0 not in finished:
                    show()
                for each in run_steps(env, self._player.act, record, 1):
                    played = _Played(each.score, each.length, False, each.scores, each.numbers)
                    finished.setdefault(each.row, played)
                if len(finished) == len(rows):
                    break
        return [
            finished.get(row)
            or _Played(float(env.scores[row]), cap, True, {}, env.numbers_so_far(row))
            for row in rows
        ]
