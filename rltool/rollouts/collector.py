"""Fills agents' memories from an env."""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

from rltool.agents.base.learner import Learner
from rltool.agents.base.sharing import JointWriter
from rltool.envs import Episode, wrap_env
from rltool.errors import UsageError
from rltool.rollouts.claims import Claim, release
from rltool.rollouts.loop import NO_DEADLINE, Deadline, Record, run_steps
from rltool.rollouts.quick_loops import quick_loop
from rltool.rollouts.scopes import ask_env_for_needs, by_memory, check_fit, joint_player
from rltool.seeding import derive_seed
from rltool.settings import Count, convert


class Collector:
    """Steps an env with one agent or a list of them, and records each step in their memories.

    Each agent plays a scope of the env's copies. `scopes` has their sizes, by default those that
    the agents were made for. Episodes go on from one `collect` to the next, unless another
    collector has used the env or one of the agents in between. The attribute `env` is the batched
    form of the env that was given, which is `source`.
    """

    def __init__(
        self, env: Any, agents: Learner | Sequence[Learner], *, scopes: Sequence[int] | None = None
    ) -> None:
        self.agents: list[Any] = list(agents) if isinstance(agents, Sequence) else [agents]
        if not self.agents or not all(isinstance(agent, Learner) for agent in self.agents):
            raise UsageError(f"agents must be an agent or a list of them, not {agents!r}.")
        self.source, self.env = env, wrap_env(env)
        check_fit(self.agents, self.env, scopes)
        self._claim = Claim()
        self._quick_loop: Any = None

    @property
    def is_under_way(self) -> bool:
        """Whether the episodes that run in the env are this collector's."""
        return self._claim.holds

    def collect(
        self,
        n_steps: int | None = None,
        *,
        after_step: Callable[[Any], None] | None = None,
        deadline: Deadline = NO_DEADLINE,
    ) -> list[Episode]:
        """Takes that many steps in each copy, and returns the episodes that ended.

        The default is the agents' smallest `learn_step`. `after_step` is called with each step
        once it has been recorded. Past the `deadline`, it raises `CutShort` between two steps,
        unless there are several ranks, which must all take equally many.
        """
        agents = self.agents
        if n_steps is None:
            n_steps = min(agent.learn_step for agent in agents)
        elif type(n_steps) is not int or n_steps < 1:  # Converting is too slow for every call.
            n_steps = convert(n_steps, Count, "n_steps")
        if not self._claim.holds:
            self.start_episodes()
        for agent in agents:
            agent.prepare(n_steps)
        if agents[0].ranks.count == 1:
            return self._run(n_steps, after_step, deadline)
        starts = [agent.timesteps for agent in agents]
        episodes = self._run(n_steps, after_step, NO_DEADLINE)
        for agent, start in zip(agents, starts, strict=True):
            agent.pool_timesteps(start)
        return episodes

    def _run(
        self, n_steps: int, after_step: Callable[[Any], None] | None, deadline: Deadline
    ) -> list[Episode]:
        if after_step is None and (loop := self._loop()):
            return loop.run(n_steps, deadline)
        player = self._player
        record = player.record if after_step is None else _followed(player.record, after_step)
        return run_steps(self.env, player.act, record, n_steps, deadline)

    def _loop(self) -> Any:
        """A quick loop, where one fits. If none does, that holds until the episodes start anew."""
        if (loop := self._quick_loop) is False or (loop and loop.is_current()):
            return loop
        if self.agents[0].timesteps < getattr(self._player, "warm_up_timesteps", 0):
            return None
        self._quick_loop = quick_loop(self._player, self.env) or False
        return self._quick_loop

    def start_episodes(self) -> None:
        """Resets the env. Any episodes that the agents were in count as truncated."""
        agents, env = self.agents, self.env
        used = [*agents, *self._forms_of_env()]
        release(used)  # If the reset fails, nobody's episodes can go on.
        for agent in agents:
            agent.interrupt()
        ask_env_for_needs(agents, env)
        env.reset(derive_seed(agents[0].seed, "episodes", agents[0].timesteps))
        for agent in agents:
            agent.use_action_masks(env.masked)
        self._player = joint_player(_players_of(agents), env)
        self._claim, self._quick_loop = Claim(used), None

    def end_episodes(self) -> None:
        """Frees the env for other use. Whoever collects from it next starts fresh episodes."""
        release(self._forms_of_env())

    def _forms_of_env(self) -> list[Any]:
        copies = self.source if isinstance(self.source, list | tuple) else [self.source]
        return [self.env, *copies]


def _players_of(agents: Sequence[Any]) -> list[Any]:
    """The agents, with a stand-in for each that must record in step with its memory's sharers."""
    players = {id(agent): agent for agent in agents}
    for sharers in by_memory(agents):
        if len(sharers) == 1:
            continue
        _check_record_alike(sharers)
        writer = JointWriter(sharers[0].memory, len(sharers))
        for agent in sharers:
            record = partial(agent.record, store=writer)
            players[id(agent)] = SimpleNamespace(
                num_envs=agent.num_envs, act=agent.act, record=record
            )
    return list(players.values())


def _check_record_alike(sharers: Sequence[Any]) -> None:
    names = [set(agent.recorded_names) for agent in sharers]
    if differing := set.union(*names) - set.intersection(*names):
        raise UsageError(
            "Agents that share a memory must record the same things, and only some of these "
            f"record {', '.join(sorted(differing))}. Give each agent a memory of its own."
        )


def _followed(record: Record, after_step: Callable[[Any], None]) -> Record:
    def both(observation: Any, acted: tuple[Any, ...], step: Any) -> None:
        record(observation, acted, step)
        after_step(step)

    return both
