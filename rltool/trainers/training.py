"""A run as far as it has come, which the loop, its hooks and its checkpoints all look at."""

import math
from collections.abc import Mapping
from operator import attrgetter
from typing import Any

from rltool.envs import BatchedEnv
from rltool.rollouts.scopes import rows_of
from rltool.runs import RunDirectory
from rltool.trainers.agent_tracker import AgentTracker
from rltool.trainers.meters import Clock, Interval
from rltool.trainers.settings import TrainerSettings

_timesteps_of = attrgetter("timesteps")


class Training:
    """The agents of a run, their env, and how far they are.

    The loop and its checkpoints compare `position` with `length`, and lay their intervals along
    the two. They count timesteps, of which an offline agent has one for each update.
    """

    def __init__(
        self,
        agents: Mapping[str, Any],
        env: BatchedEnv,
        settings: TrainerSettings,
        run: RunDirectory | None,
    ) -> None:
        self.agents, self.env, self.settings, self.run = list(agents.values()), env, settings, run
        self.ranks, self.clock = self.agents[0].ranks, Clock()
        self.trackers_by_name = {
            name: AgentTracker(
                agent,
                rows,
                run.for_agent(name) if run and len(agents) > 1 else run,
                settings.objective,
                env.reduced_metrics,
            )
            for (name, agent), rows in zip(agents.items(), rows_of(self.agents), strict=True)
        }
        self.trackers = list(self.trackers_by_name.values())
        self.length = settings.length  # The run is complete at this position.

    @property
    def timesteps(self) -> int:
        """The timesteps of all agents together."""
        return sum(map(_timesteps_of, self.agents))

    position = timesteps

    def interval(self, given: int | None, times_by_default: int) -> Interval:
        """An interval of the given length, or else one that falls due that often in the run."""
        return Interval.of(given, self.length / times_by_default, self.position)

    def start(self) -> None:
        """Starts the clock, and tells each agent its share of the run, which schedules follow."""
        self.clock.start()
        self.length = self.settings.length  # It may have been raised since the last start.
        self._timesteps_in_a_step = sum(self.ranks.each(self.env.num_envs))
        for agent in self.agents:
            agent.budget = math.ceil(self.length * agent.num_envs / self.env.num_envs)
        for tracker in self.trackers:
            tracker.start()

    def steps_until_learning(self) -> int:
        """How many steps each env takes before an agent is due to learn or the run is complete."""
        n_steps = math.ceil((self.length - self.position) / self._timesteps_in_a_step)
        for tracker in self.trackers:
            n_steps = min(n_steps, tracker.steps_to_learn)
        return n_steps

    def log(self, numbers: Mapping[str, float]) -> None:
        """Adds to every agent's curves, whose next point has the mean of each name."""
        for tracker in self.trackers:
            tracker.averages.add(numbers)

    def check_finite(self) -> None:
        for tracker in self.trackers:
            tracker.check_finite()
