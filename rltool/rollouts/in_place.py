"""Stepping without Python's part in acting, checking and storing.

An agent's compiled policy and a batch of plain envs each work in arrays that stay where they are. A
native chain joins those to each other and to the memory. The results are those of `run_steps`.
"""

from abc import ABC, abstractmethod

import numpy as np

from rltool.agents.base.agent import Agent
from rltool.arrays import Observation
from rltool.backends.native.chain import REFUSED, Chain, Cursor
from rltool.backends.native.program import BAD_INDEX, Program
from rltool.envs import Episode
from rltool.envs.adapters.serial import SerialEnvs
from rltool.rollouts.loop import CutShort, Deadline


class ChainedLoop(ABC):
    """Serves that agent and that env for as long as it `is_current`."""

    def __init__(self, agent: Agent, env: SerialEnvs, program: Program) -> None:
        self._agent, self._env, self._program = agent, env, program
        self._memory, self._scores = agent.memory, env.scores
        self._columns = agent.memory.buffers_in_order(agent.columns.recorded)
        self._parts = agent.act, agent.record, agent.actor, agent.memory, env.actions
        self._first, self._noise, *observation = program.arguments
        self._observation, self._acted = tuple(observation), tuple(program.outputs)
        self._slot, self._stored = Cursor(), Cursor()
        self._build()

    @abstractmethod
    def _build(self) -> None: ...

    @abstractmethod
    def run(self, n_steps: int, deadline: Deadline) -> list[Episode]:
        """As `run_steps`."""

    def is_current(self) -> bool:
        """Whether it has the agent's own parts, and their arrays are where the chains have them."""
        agent, env, memory = self._agent, self._env, self._memory
        return (
            (agent.act, agent.record, agent.actor, agent.memory, env.actions) == self._parts
            and agent.timesteps >= agent.warm_up_timesteps
            and env.scores is self._scores
            and memory.buffers_in_order(agent.columns.recorded) is self._columns
            and not (memory.idle or self._program.is_stale())
        )

    def _check(self, chain: Chain, observation: Observation) -> None:
        for leaf, part in zip(self._env.observations.leaves, observation, strict=False):
            if leaf.is_categorical:
                chain.require_within(part, leaf.low, leaf.high)
            elif part.dtype.kind == "f":
                chain.require_finite(part)

    def _check_and_store(self, chain: Chain, reached: Observation, *ends: np.ndarray) -> None:
        rewards, valid = np.empty(self._env.num_envs, np.float32), np.ones(self._env.num_envs, bool)
        self._check(chain, reached)
        chain.narrow(rewards, self._env.rewards)
        chain.require_finite(rewards)
        values = (*self._observation, *reached, *self._acted, rewards, *ends, valid)
        for column, value in zip(self._columns or (), values, strict=True):
            chain.put_row(column, self._slot, value)
        chain.count_on(self._slot, self._memory.memory_size)
        chain.count_on(self._stored)

    def _go_on(self, chain: Chain, observation: Observation, first: np.ndarray) -> None:
        for argument, part in zip(self._observation, observation, strict=True):
            chain.copy(argument, part)
        chain.copy(self._first, first)

    def _load(self) -> None:
        env, memory = self._env, self._memory
        for argument, part in zip(self._observation, env.observation):  # noqa: B905 (it takes longer)
            argument[...] = part
        self._first[...] = env.first
        self._slot.word.value = memory.steps % memory.memory_size

    def _count(self) -> int:
        """Tells the agent of the steps that chains have stored since the last call."""
        stored, self._stored.word.value = self._stored.word.value, 0
        self._memory.steps += stored
        self._agent.timesteps += stored * self._env.num_envs
        return stored


class InPlaceLoop(ChainedLoop):
    """Python steps the copies. One call then checks and stores that step, and acts for the next.

    A step in which an episode ends is settled and recorded as `run_steps` does it.
    """

    def _build(self) -> None:
        acting, storing, both = (Chain(self._program) for _ in range(3))
        nobody = self._nobody = np.zeros(self._env.num_envs, bool)
        for chain in (storing, both):
            self._check_and_store(chain, self._env.reached, nobody, nobody)
            chain.add(self._scores, self._env.rewards)
            self._go_on(chain, self._env.reached, nobody)
        for chain in (acting, both):
            chain.run_program()
        self._act, self._store, self._store_and_act = (
            chain.finished()[0] for chain in (acting, storing, both)
        )

    def run(self, n_steps: int, deadline: Deadline) -> list[Episode]:
        agent, env, action = self._agent, self._env, self._acted[0]
        sample, noise = agent.actor.noise_source(), self._noise
        episodes: list[Episode] = []
        call, first, taken = self._act, self._first, 0
        self._load()
        try:
            while taken < n_steps and not (deadline.at and taken and deadline.has_passed()):
                noise[...] = sample(first)
                if status := call():
                    self._fail(status)
                taken += 1
                if (step := env.step_in_place(action)) is None:
                    call, first = self._store_and_act, self._nobody
                    continue
                self._count()
                agent.record(self._observation, self._acted, step)
                episodes += step.episodes
                self._load()
                call, first = self._act, self._first
            if call is not self._act and (status := self._store()):
                self._fail(status)
        finally:
            if self._count():
                env.note_quiet_steps(self._observation)
        if taken < n_steps:
            raise CutShort(taken, episodes)
        return episodes

    def _fail(self, status: int) -> None:
        if status == REFUSED:
            self._env.check_step_in_place()
        raise IndexError(BAD_INDEX)
