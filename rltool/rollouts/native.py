"""Whole stretches of a rollout in one native call: acting, a compiled env's steps, and storing."""

import time

import numpy as np

from rltool.backends.native.chain import REFUSED, Chain
from rltool.backends.native.program import BAD_INDEX
from rltool.backends.threads import kernel_threads
from rltool.envs import Episode
from rltool.envs.compiled.batch import CompiledEnvs
from rltool.envs.compiled.records import SOUND
from rltool.rollouts.in_place import ChainedLoop
from rltool.rollouts.loop import CutShort, Deadline, run_steps

_MOST_STEPS, _MOST_TIMESTEPS = 1024, 2**17  # in one call, which no signal interrupts
_TIMED_CALLS = 3
_SECONDS_FOR_A_THREAD = 5e-6  # of each step; handing less over costs what it saves


class NativeLoop(ChainedLoop):
    """Its first calls are timed, to see how many threads the copies are worth.

    Each copy has its own random stream, so that number changes no result.
    """

    _env: CompiledEnvs

    def _build(self) -> None:
        env = self._env
        self._driver, self._record = env.prepare_native_steps(self._acted[0])
        self._most = max(1, min(_MOST_STEPS, _MOST_TIMESTEPS // env.num_envs))
        logged = [self._noise, env.begins, env.totals, *env.infos.values()]
        self._noises, *self._logs = (np.zeros((self._most, *x.shape), x.dtype) for x in logged)
        self._seconds: list[float] = []
        self._chain_for(threads=1)

    def _chain_for(self, threads: int) -> None:
        env, chain, rows = self._env, Chain(self._program), self._env.num_envs
        chain.take_row(self._noise, self._noises, self._stored)
        chain.run_program()
        cuts = [rows * index // threads for index in range(threads + 1)]
        spans = [cuts[index : index + 2] for index in range(threads)]
        chain.call(self._driver, [(self._record, *span) for span in spans])
        chain.require_within(env.faults, SOUND, SOUND)
        self._check(chain, env.following)
        for log, array in zip(
            self._logs, [env.begins, env.totals, *env.infos.values()], strict=True
        ):
            chain.put_row(log, self._stored, array)
        self._check_and_store(chain, env.reached_with_mask, env.terminated, env.truncated)
        self._go_on(chain, env.following, env.begins)
        self._run, self._job = chain.finished()
        self.threads = threads

    def run(self, n_steps: int, deadline: Deadline) -> list[Episode]:
        env, actor, taken = self._env, self._agent.actor, 0
        episodes: list[Episode] = []
        if env.rows_to_cut_off:  # which only Python's step does
            episodes, taken = run_steps(env, self._agent.act, self._agent.record, 1), 1
        self._load()
        while taken < n_steps:
            if deadline.at and taken and deadline.has_passed():
                raise CutShort(taken, episodes)
            noises = actor.noise_ahead(min(n_steps - taken, self._most), self._first)
            self._noises[: len(noises)], self._job[1] = noises, len(noises)
            env.before_native_steps()
            began = time.perf_counter()
            try:
                status = self._run()
            finally:  # A second Ctrl-C raises as the call returns.
                seconds, stored = time.perf_counter() - began, self._count()
                ended, totals, *infos = (log[:stored] for log in self._logs)
                by_key = dict(zip(env.infos, infos, strict=True))
                episodes += env.after_native_steps(ended, totals, by_key)
            if status == REFUSED:
                env.refuse_native_step()
            if status:
                raise IndexError(BAD_INDEX)
            taken += stored
            if len(self._seconds) < _TIMED_CALLS:
                self._note_time(seconds / stored)
        return episodes

    def _note_time(self, seconds: float) -> None:
        self._seconds.append(seconds)
        if len(self._seconds) == _TIMED_CALLS:
            worth = int(min(self._seconds) / _SECONDS_FOR_A_THREAD)
            if (threads := min(worth, self._env.num_envs, Chain.most_pieces(kernel_threads()))) > 1:
                self._chain_for(threads)
