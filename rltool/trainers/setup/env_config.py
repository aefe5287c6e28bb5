"""Fills in the defaults of a run's env, which follow what the env is like and who plays it."""

import functools
import inspect
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from rltool.agents import IPPO
from rltool.envs import EnvSettings, canonical_env_id, make_env
from rltool.envs.factory.families import simulator_of
from rltool.envs.factory.registry import find_env, is_atari
from rltool.envs.games.opponents import SELF, canonical_opponent
from rltool.envs.groups import Group
from rltool.envs.rules import RANDOM
from rltool.errors import UsageError
from rltool.memories import FrameMemory, RandomMemory
from rltool.seeding import global_streams_seeded
from rltool.storage import Spec
from rltool.storage.recipes import split_spec
from rltool.trainers.evaluation.env import make_evaluation_env
from rltool.trainers.setup.choice import AgentChoice, is_unresolved
from rltool.trainers.setup.datasets import check_only_evaluates
from rltool.trainers.setup.plain_env import check_plain


def is_one_a_process(env: EnvSettings) -> bool:
    """Whether the env's simulator allows no second one."""
    return simulator_of(env.id, env.wrapper) is not None


def is_made_once(env: EnvSettings) -> bool:
    """Whether the env that trains must also show its spaces, and be evaluated on."""
    return env.exclusive or is_one_a_process(env)


def complete_env(
    env: EnvSettings, choices: list[AgentChoice], made: Any
) -> tuple[list[Group] | None, EnvSettings]:
    wrappers = [recipe.describe() for recipe in env.wrapper_recipes()]
    check_plain(wrappers, "env.wrappers")
    env = replace(env, id=canonical_env_id(env.id), wrappers=wrappers)
    env.opponent = env.opponent and canonical_opponent(env.opponent)
    keeps_history = any(_keeps_history(choice.entry.memory) for choice in choices)
    if is_atari(find_env(env.id, env.wrapper)):
        env.frame_stack = env.frame_stack or (1 if keeps_history else None)
        env.auto_fire = env.presses_fire()  # stated, so that it differs from a run that had none
    groups, least_envs = None if made is None else made.groups, 1
    if env.exclusive:
        env.check_opponent()
        return groups, _with_exclusive_count(env, len(choices), made)
    if not is_one_a_process(env):
        if env.opponent is None and _needs_opponent(env, choices):
            env.opponent = RANDOM if choices[0].agent_class.is_offline else SELF
        groups, least_envs, _ = _inspect(env)
    if env.opponent == SELF and len(choices) > 1:
        raise UsageError(
            "env.opponent=self is for a run of one agent. Name a fixed one, such as random."
        )
    if choices[0].agent_class.is_offline:
        check_only_evaluates(env, least_envs)
    elif is_one_a_process(env) and not any(choice.entry.scope for choice in choices):
        return groups, env if made is None else replace(env, num_envs=made.num_envs)
    usual = max(choice.agent_class.default_num_envs for choice in choices)
    scopes = [choice.entry.scope or usual for choice in choices]
    if not is_unresolved(scopes):
        usual = max(sum(scopes), env.processes or 1)
        env.num_envs = env.num_envs or (least_envs if least_envs > 1 else usual)
    return groups, env


def _needs_opponent(env: EnvSettings, choices: list[AgentChoice]) -> bool:
    """Whether an algorithm for one agent has been given a game of turns."""
    if any(issubclass(choice.agent_class, IPPO) for choice in choices):
        return False
    try:
        return _inspect(env).takes_turns
    except UsageError:  # A team's env refuses settings that a game with an opponent takes.
        bare = EnvSettings(id=env.id, wrapper=env.wrapper, kwargs=env.kwargs)
        with suppress(UsageError):
            if replace(env, num_envs=None) != bare and _inspect(bare).takes_turns:
                return True
        raise


def _with_exclusive_count(env: EnvSettings, agents: int, made: Any) -> EnvSettings:
    """One, unless it is a vector env, which may fix its own size."""
    if agents > (env.num_envs or 1):
        raise UsageError(
            f"Each of the {agents} agents needs a copy of the env, and env.exclusive=true makes "
            "one. Train them one after another, in a sweep with -m."
        )
    return env if made is None else replace(env, num_envs=made.num_envs)


def _keeps_history(memory: Spec) -> bool:
    target = split_spec(memory or {}, "memory", {"_target_": RandomMemory})[0]
    return inspect.isclass(target) and issubclass(target, FrameMemory)


@dataclass(frozen=True)
class _Described:
    """Settings as the key of a cache."""

    text: str
    settings: EnvSettings = field(compare=False)


class _Facts(NamedTuple):
    """What the defaults follow."""

    groups: list[Group]
    least_envs: int  # more than 1 where the env fixes its own size
    takes_turns: bool


def _inspect(env: EnvSettings) -> _Facts:
    alone = replace(env, num_envs=None)
    return _inspect_once(_Described(repr(alone), alone))


@functools.lru_cache(maxsize=16)
def _inspect_once(described: _Described) -> _Facts:
    make = make_env if described.settings.opponent == SELF else make_evaluation_env
    with global_streams_seeded(0), make(described.settings) as env:
        return _Facts(env.groups, env.num_envs, env.takes_turns)
