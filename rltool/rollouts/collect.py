"""Collecting in one call, for a loop that keeps no collector of its own."""

from typing import Any

from rltool.agents.base.learner import Learner
from rltool.arrays import copy_as
from rltool.errors import UsageError
from rltool.rollouts.collector import Collector


def collect_rollouts(
    agent: Learner, env: Any, n_steps: int | None = None
) -> tuple[list[float], Any, Any, Any, Any]:
    """Takes `n_steps` steps in each copy of a plain or vector env, by default `agent.learn_step`.

    Returns the scores of the episodes that ended; for each copy the latest observation, whether
    its episode just ended, and its running score; and the env's latest info. Another call with the
    same env carries on mid-episode, so do not reset or step that env in between. Of a multi-agent
    env, the observations are a dict by agent, and the scores are means over the agents.
    """
    collector = collector_left_with([agent], env) or Collector(env, agent)
    leave_with_agents(collector)
    episodes = collector.collect(n_steps)
    batched = collector.env
    return (
        [episode.score for episode in episodes],
        batched.as_given(batched.observation),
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


def leave_with_agents(collector: Collector) -> None:
    """Lets a later call or trainer carry on, which is handed only the agents and the env."""
    for agent in collector.agents:
        agent.collector = collector


def collector_left_with(agents: list[Learner], env: Any) -> Collector | None:
    """The collector of just those agents, if its episodes are still running in that env."""
    left: Collector | None = agents[0].collector
    fits = left is not None and left.source is env and left.agents == agents and left.is_under_way
    return left if fits else None
