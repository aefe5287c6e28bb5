"""Whole episodes, each from its own seed, with nothing learned or changed."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from statistics import fmean, pstdev
from typing import Any, NamedTuple

from rltool.backends import Backend
from rltool.envs import BatchedEnv
from rltool.policy import Policy
from rltool.policy.players import Players, assign_rows
from rltool.rollouts.loop import run_steps
from rltool.seeding import derive_generator, derive_seed, global_streams_seeded

_ENDLESS_EPISODE_CAP = 10_000


class _Played(NamedTuple):
    score: float
    length: int
    is_capped: bool
    scores: Mapping[Any, float]  # of each agent of a team


@dataclass(frozen=True)
class Evaluation:
    returns: list[float]
    lengths: list[int]
    deterministic: bool
    seed: int
    capped_episodes: int  # those that had not ended after `max_episode_steps`
    max_episode_steps: int
    # Of a team, whose `returns` are means over its agents: each agent's mean over the episodes.
    agent_returns: dict[str, float] = field(default_factory=dict)

    @property
    def mean_return(self) -> float:
        return fmean(self.returns)

    @property
    def std_return(self) -> float:
        return pstdev(self.returns)

    def as_dict(self) -> dict[str, Any]:
        result = {"mean_return": self.mean_return, "std_return": self.std_return}
        return result | {"episodes": len(self.returns)} | asdict(self)


class Evaluator:
    """Plays the first episode of every row, round after round, so short ones get no extra turns."""

    def __init__(
        self, policy: Policy | Mapping[Any, Policy], backend: Backend, env: BatchedEnv
    ) -> None:
        self._players, self._env = Players(assign_rows(policy, backend, env), env), env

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
            is_shown = len(played) < shown_episodes * self._env.num_envs
            round_seed = derive_seed(seed, "evaluation", len(played))
            shows = show if is_shown else None
            played += self._play_round(round_seed, deterministic, cap, shows, before_step)
        returns, lengths, capped, scores = zip(*played[:episodes], strict=True)
        names = dict.fromkeys(name for each in scores for name in each)
        by_agent = {str(n): fmean(each[n] for each in scores if n in each) for n in names}
        return Evaluation(
            list(returns), list(lengths), deterministic, seed, sum(capped), cap, by_agent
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
        self._players.sample_from(None if deterministic else derive_generator(seed, "act"))
        finished: dict[int, _Played] = {}
        # An env that draws from the global streams must not disturb them for training.
        with global_streams_seeded(seed):
            before_step()
            env.reset(seed)
            for _ in range(cap):
                before_step()
                if show is not None and 0 not in finished:
                    show()
                for episode in run_steps(env, self._players.act, None, 1):
                    played = _Played(episode.score, episode.length, False, episode.scores)
                    finished.setdefault(episode.row, played)
                if len(finished) == len(rows):
                    break
        return [finished.get(row) or _Played(float(env.scores[row]), cap, True, {}) for row in rows]
