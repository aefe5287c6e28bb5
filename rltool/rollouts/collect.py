"""Fills agents' memories from an env."""

from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from rltool.agents.base.learner import Learner
from rltool.agents.base.sharing import JointWriter
from rltool.arrays import Array, Observation, copy_as
from rltool.envs import Episode, wrap_env
from rltool.envs.teams import TeamEnv
from rltool.errors import UsageError
from rltool.policy.critic_state import split_layout
from rltool.policy.dispatch import OneGroup, PlayerRows
from rltool.rollouts.loop import Record, run_steps
from rltool.rollouts.scopes import by_memory, check_fit, rows_of
from rltool.seeding import derive_seed
from rltool.settings import Count, convert
from rltool.spaces import Layout


class Collector:
    """Starts fresh episodes in `env`, and carries them on from one `collect` to the next.

    `source` is the user's object, which `env` wraps.
    """

    def __init__(self, agents: Sequence[Any], source: Any, env: Any) -> None:
        check_fit(agents, env)
        self.source, self.env, self.agent_ids = source, env, list(map(id, agents))
        self._hidden = 0  # how many arrays of an observation are the critic's state
        if isinstance(env, TeamEnv):
            env.gives_state = agents[0].state_space is not None
        elif states := split_layout(env.observations)[1]:
            self._hidden = len(states.leaves)
        for sharers in by_memory(agents):
            memory = sharers[0].memory
            store = JointWriter(memory, len(sharers)) if sharers[1:] else memory.add_in_order
            for agent in sharers:
                agent.store = store
        for agent in agents:
            agent.interrupt()
            for name, shape in agent.watched_info.items():
                env.watch(name, shape)
        env.reset(derive_seed(agents[0].seed, "episodes", agents[0].timesteps))
        for agent in agents:
            agent.use_action_masks(env.masked)

    def collect(
        self, agents: Sequence[Any], n_steps: int, after_step: Callable[[Any], None] | None = None
    ) -> list[Episode]:
        player, ranks = agents[0], agents[0].ranks
        if self._hidden or len(agents) > 1:
            seats = zip(agents, rows_of(agents), strict=True)
            player = OneGroup([PlayerRows(agent, 0, rows) for agent, rows in seats], self._hidden)
        for agent in agents:
            agent.prepare(n_steps)
        record = player.record if after_step is None else _followed(player.record, after_step)
        if ranks.count == 1:
            return run_steps(self.env, player.act, record, n_steps)
        starts = [agent.timesteps for agent in agents]
        episodes = run_steps(self.env, player.act, record, n_steps)
        for agent, start in zip(agents, starts, strict=True):
            agent.timesteps = start + sum(ranks.each(agent.timesteps - start))
        return episodes


def _followed(record: Record, after_step: Callable[[Any], None]) -> Record:
    def both(observation: Any, acted: tuple[Any, ...], step: Any) -> None:
        record(observation, acted, step)
        after_step(step)

    return both


# Kept here because an agent knows nothing of envs.
_latest_collectors: WeakKeyDictionary[Learner, Collector] = WeakKeyDictionary()


def wrapped(source: Any) -> Any:
    """The form in which a collector has that env already, or else a new one."""
    known = (each.env for each in _latest_collectors.values() if each.source is source)
    return next(known, None) or wrap_env(source)


def collector_for(agents: Sequence[Learner], source: Any, env: Any = None) -> Collector:
    """The one that the agents used last, if it was on `source` and nobody has come between."""
    collector = _latest_collectors.get(agents[0])
    if (
        collector is None
        or collector.source is not source
        or env not in (None, collector.env)
        or collector.agent_ids != list(map(id, agents))
        or any(_latest_collectors.get(agent) is not collector for agent in agents[1:])
    ):
        collector = Collector(agents, source, env or wrap_env(source))
        end_episodes_in(source)
        _latest_collectors.update(dict.fromkeys(agents, collector))
    return collector


def is_collecting_from(agents: Sequence[Learner], source: Any) -> bool:
    """Whether the episodes that run in that env are the agents' own."""
    collector = _latest_collectors.get(agents[0])
    return collector is not None and collector.source is source


def end_episodes_in(source: Any) -> None:
    """That env is reset, so whoever was collecting from it must start anew."""
    for agent in [key for key, value in _latest_collectors.items() if value.source is source]:
        del _latest_collectors[agent]


def collect_rollouts(
    agent: Learner, env: Any, n_steps: int | None = None
) -> tuple[list[float], Any, Any, Any, Any]:
    """Takes `n_steps` steps in each copy of a plain or vector env, by default `agent.learn_step`.

    Returns the scores of the episodes that ended; for each copy the latest observation, whether
    its episode just ended, and its running score; and the env's latest info. Another call with the
    same env carries on mid-episode, so do not reset or step that env in between. Of a multi-agent
    env, the observations are a dict by agent, and the scores are means over the agents.
    """
    n_steps = agent.learn_step if n_steps is None else convert(n_steps, Count, "n_steps")
    collector = collector_for([agent], env)
    episodes = collector.collect([agent], n_steps)
    batched = collector.env
    return (
        [episode.score for episode in episodes],
        _as_given(batched, batched.observation),
        copy_as(batched.done, bool),
        copy_as(batched.scores, float),
        batched.info,
    )


def collect_rollouts_recurrent(
    agent: Learner, env: Any, n_steps: int | None = None
) -> tuple[list[float], Any, Any, Any, Any]:
    """`collect_rollouts` for a recurrent agent, whose carry goes on from call to call."""
    if not agent.recurrent:
        raise UsageError(
            f"This {type(agent).__name__} is not recurrent. Make it with recurrent=True, or call "
            "collect_rollouts."
        )
    return collect_rollouts(agent, env, n_steps)


def transition_of(env: Any, step: Any) -> tuple[Any, ...]:
    """A step as the user's own arrays: next observation, reward, terminated, truncated and info."""
    if not isinstance(env, TeamEnv):
        signals: list[Any] = [copy_as(signal, None) for signal in step[1:4]]
        return _as_given(env, step.next_observation), *signals, env.info
    signals = [
        {name: step.groups[group][index][rows] for name, (group, rows) in env.places.items()}
        for index in (1, 2, 3)
    ]
    return _as_given(env, [each.next_observation for each in step.groups]), *signals, env.info


def _as_given(env: Any, observation: Any) -> Any:
    if not isinstance(env, TeamEnv):
        return _nested(env.observations, observation, slice(None))
    return {
        name: _nested(env.groups[group].observations, observation[group], rows)
        for name, (group, rows) in env.places.items()
    }


def _nested(layout: Layout, observation: Observation, rows: slice) -> Array:
    pairs = zip(observation, layout.leaves, strict=False)  # less any mask
    return layout.nest([copy_as(part[rows], leaf.dtype) for part, leaf in pairs])
