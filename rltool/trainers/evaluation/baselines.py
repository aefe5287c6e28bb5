"""Players that have learned nothing: chance, and a rule that the user wrote."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from rltool.arrays import like, to_numpy
from rltool.envs import BatchedEnv
from rltool.envs.rules import optional_arguments_of, own_rule
from rltool.errors import UsageError
from rltool.policy.critic_state import policy_part
from rltool.seeding import derive_generator, derive_seed, global_streams_seeded
from rltool.spaces.refusals import shown
from rltool.spaces.verbatim import BadAction, VerbatimActions
from rltool.trainers.evaluation.view import EnvView


class RandomPlayer:
    """Draws evenly among the actions that the bounds and the masks allow."""

    def __init__(self, env: BatchedEnv) -> None:
        self._env = env
        if unbounded := [label for group in env.groups for label in group.actions.unbounded]:
            raise UsageError(
                f"Random play draws from between an action's bounds, and {unbounded[0]} lacks "
                "some. Supply them, as in 'env.action_bounds=[-1,1]'"
            )

    def start_round(self, seed: int, deterministic: bool) -> None:
        self._generator = derive_generator(seed, "act")

    def act(self, observation: Any, first: Any) -> tuple[Any, ...]:
        env, actions = self._env, []
        by_group = zip(env.groups, env.by_group(observation), env.by_group(env.masked), strict=True)
        for group, parts, masked in by_group:
            legal = to_numpy(parts[-1]) if masked else None
            actions.append(
                like(group.actions.random(self._generator, len(parts[0]), legal), parts[0])
            )
        return (env.from_groups(actions),)


class RulePlayer:
    """Asks `rule` for one agent's action in one copy at a time, in the env's own terms.

    A class is made once for each agent and copy, and its `reset` is told of each episode.
    """

    def __init__(self, rule: Any, name: str, env: BatchedEnv, view: EnvView) -> None:
        self._name, self._env, self._view = name, env, view
        self._codecs = [VerbatimActions(group.actions.layout) for group in env.groups]
        for index, codec in enumerate(self._codecs):
            env.use_actions(index, codec)
        seats = [(agent, index) for agent in env.places for index in range(env.num_envs)]
        with global_streams_seeded(0):
            self._rules = {seat: own_rule(rule, name, len(seats) > 1) for seat in seats}
        self._wanted = optional_arguments_of(self._rules[seats[0]], name)
        self._episode = -env.num_envs
        metadata = env.attribute("metadata") or {}
        self._takes_turns = bool(env.attribute("aec_env")) and not metadata.get("is_parallelizable")

    def start_round(self, seed: int, deterministic: bool) -> None:
        self._episode, self._step = self._episode + self._env.num_envs, 0
        with global_streams_seeded(derive_seed(seed, "rule")):
            for rule in self._rules.values():
                if hasattr(rule, "reset"):
                    rule.reset()
            self._streams = _global_streams()

    def act(self, observation: Any, first: Any) -> tuple[Any, ...]:
        env, parts = self._env, self._env.by_group(observation)
        actions = [
            codec.idle(len(each[0])) for codec, each in zip(self._codecs, parts, strict=True)
        ]
        with self._own_streams():
            for agent in self._acting():
                group, rows = env.places[agent]
                for row in range(rows.start, rows.stop):
                    actions[group][row] = self._ask(agent, parts[group], row)
        self._step += 1
        pairs = zip(actions, parts, strict=True)
        return (env.from_groups([like(action, each[0]) for action, each in pairs]),)

    def _acting(self) -> list[Any]:
        env = self._env
        if self._takes_turns:
            return [env.attribute("aec_env").agent_selection]
        present = env.attribute("agents") if env.is_team and env.num_envs == 1 else None
        return [agent for agent in env.places if not isinstance(present, list) or agent in present]

    def _ask(self, agent: Any, observation: Any, row: int) -> np.ndarray:
        env = self._env
        group, rows = env.places[agent]
        parts = [part[()] for part in self._view.to_act_on(observation, group, row)]
        seen = policy_part(env.groups[group].observations.nest(parts))
        mask = to_numpy(observation[-1][row]) if env.by_group(env.masked)[group] else None
        known = {"action_mask": None if mask is None else mask.copy(), "agent": agent}
        whom = f" for {agent}" if env.is_team else ""
        when = f"{whom} at step {self._step} of episode {self._episode + row - rows.start}"
        try:
            rule = self._rules[agent, row - rows.start]
            action = rule(seen, **{key: known[key] for key in self._wanted})
        except SystemExit:
            raise UsageError(f"{self._name} called exit{when}. Return an action.") from None
        except Exception as error:
            error.add_note(f"Raised by the rule {self._name}{when}.")
            raise
        try:
            return self._codecs[group].encode(action, mask)
        except BadAction as error:
            raise UsageError(f"{self._name} returned {shown(action)}{when}.\n{error}") from None

    @contextmanager
    def _own_streams(self) -> Iterator[None]:
        """What a rule draws from the global streams must not change what the env draws there."""
        of_env = _global_streams()
        _set_global_streams(*self._streams)
        try:
            yield
        finally:
            self._streams = _global_streams()
            _set_global_streams(*of_env)


def _global_streams() -> tuple[Any, Any, Any]:
    return random.getstate(), np.random.get_state(), torch.get_rng_state()


def _set_global_streams(of_python: Any, of_numpy: Any, of_torch: Any) -> None:
    random.setstate(of_python)
    np.random.set_state(of_numpy)
    torch.set_rng_state(of_torch)
