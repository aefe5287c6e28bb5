"""Every form in which the same plain env can reach rltool."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate
from gymnasium.wrappers.vector import DictInfoToList

from rltool.envs import wrap_env
from rltool.envs.adapters.serial import SerialEnvs
from rltool.envs.workers.spread import SpreadEnvs
from tests.envs.stand_ins import FourTuples, IsaacLabEnv, Omniverse, Preview2, Preview4, TimeSteps

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NO_GPU)])


class HandMadeVector(VectorEnv):
    """As a user might write one: a single buffer, a dense `final_obs`, and infos in lists."""

    def __init__(self, makers, autoreset_mode):
        self.copies = [make() for make in makers]
        self.num_envs, self.metadata = len(makers), {"autoreset_mode": autoreset_mode}
        self.single_observation_space = self.copies[0].observation_space
        self.single_action_space = self.copies[0].action_space
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.buffer = create_empty_array(self.single_observation_space, self.num_envs)
        self.latest, self.infos = [None] * self.num_envs, [None] * self.num_envs
        self.over = np.zeros(self.num_envs, bool)
        if hasattr(self.copies[0], "action_masks"):
            self.action_masks = lambda: np.stack([env.action_masks() for env in self.copies])

    def reset(self, *, seed=None, options=None):
        for row in np.flatnonzero((options or {}).get("reset_mask", np.ones(self.num_envs))):
            self._restart(row, None if seed is None else seed + int(row))
        return self._report()

    def step(self, actions):
        rewards, ends = np.full(self.num_envs, 99.0), np.zeros((2, self.num_envs), bool)
        for row, action in enumerate(iterate(self.action_space, actions)):
            if self.over[row]:
                assert self.metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP
                self._restart(row)
            else:
                result = self.copies[row].step(action)
                self.latest[row], rewards[row], ends[0, row], ends[1, row], self.infos[row] = result
        self.over, final = ends.any(0), {}
        if self.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP and self.over.any():
            final["final_obs"], final["final_info"] = copy.deepcopy(self._report())
            for row in np.flatnonzero(self.over):
                self._restart(row)
        observation, info = self._report()
        return observation, rewards, *ends, info | final

    def _restart(self, row, seed=None):
        self.latest[row], self.infos[row] = self.copies[row].reset(seed=seed)
        self.over[row] = False

    def _report(self):
        keys = {key for info in self.infos for key in info}
        observation = concatenate(self.single_observation_space, self.latest, self.buffer)
        return observation, {key: [info.get(key) for info in self.infos] for key in keys}


_VECTORS = {
    "sync": SyncVectorEnv,
    "async": AsyncVectorEnv,
    "hand_made": HandMadeVector,
    "wrapped": lambda makers, **mode: VectorWrapper(SyncVectorEnv(makers, **mode)),
    "listed": lambda makers, **mode: DictInfoToList(SyncVectorEnv(makers, **mode)),
}
FORMS = [
    "serial",
    "spread",
    "workers",
    *(f"{kind}-{mode.value}" for kind in _VECTORS for mode in AutoresetMode),
]
IN_PROCESS = [form for form in FORMS if not form.startswith(("async", "spread", "workers"))]
_ONE_AT_A_TIME = {"gym": FourTuples, "dm": TimeSteps}
SIMULATORS = {
    "isaaclab": partial(IsaacLabEnv, final_obs=True),
    "preview2": Preview2,
    "preview4": Preview4,
    "omniverse": Omniverse,
}
FOREIGN = [*_ONE_AT_A_TIME, *SIMULATORS]


def batch(form, makers):
    """`makers` has a function for each row. The form "plain" takes only the first."""
    if form == "plain":
        return wrap_env(makers[0]())
    if form == "serial":
        return SerialEnvs([make() for make in makers])
    if form in ("spread", "workers"):
        return SpreadEnvs(makers[0](), makers, min(2, len(makers)) if form == "spread" else None)
    if form in _ONE_AT_A_TIME:
        return wrap_env([_ONE_AT_A_TIME[form](make()) for make in makers])
    if form in SIMULATORS:
        return wrap_env(SIMULATORS[form](makers))
    kind, mode = form.split("-")
    return wrap_env(_VECTORS[kind](makers, autoreset_mode=AutoresetMode(mode)))


def zeros(env):
    return np.zeros((env.num_envs, env.actions.size), env.actions.dtype)


def play(env, steps, choose=zeros):
    """For each row, its valid transitions as dicts of plain values; and the finished episodes.

    They are read only after the last step, so an array that is written twice shows.
    """
    env.reset(seed=0)
    kept = [(env.observation, env.first, env.step(choose(env)), env.done) for _ in range(steps)]
    assert all(step.timesteps == step.valid.sum() for _, _, step, _ in kept)
    rows = [
        [
            {
                "observation": [part[row].tolist() for part in observation],
                "next": [part[row].tolist() for part in step.next_observation],
                "first": bool(first[row]),
                "reward": float(step.reward[row]),
                "terminated": bool(step.terminated[row]),
                "truncated": bool(step.truncated[row]),
                "done": bool(done[row]),
                **{name: values[row].tolist() for name, values in step.extras.items()},
            }
            for observation, first, step, done in kept
            if step.valid[row]
        ]
        for row in range(env.num_envs)
    ]
    return rows, [episode for _, _, step, _ in kept for episode in step.episodes]


def column(transitions, name, count):
    return [transition[name] for transition in transitions[:count]]


def assert_counts_to_three(transitions):
    assert column(transitions, "observation", 6) == [[[0]], [[1]], [[2]]] * 2
    assert column(transitions, "next", 6) == [[[1]], [[2]], [[3]]] * 2
    assert column(transitions, "reward", 6) == [1, 2, 3] * 2
    assert column(transitions, "first", 6) == [True, False, False] * 2
    assert column(transitions, "done", 6) == [False, False, True] * 2
