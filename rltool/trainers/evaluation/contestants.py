"""What can be judged: a stored policy, a loaded one, a rule or chance. Each finds its own env."""

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from rltool.envs import BatchedEnv, EnvSettings, canonical_env_id
from rltool.envs.factory.making import RenderMode
from rltool.envs.file_targets import find_file_target
from rltool.envs.rules import RANDOM, names_a_checkpoint
from rltool.errors import UsageError
from rltool.metrics import is_rate
from rltool.policy import Policy
from rltool.policy.placement import choose_backend
from rltool.policy.players import Players, assign_rows, by_agent
from rltool.policy.shipping.loading import open_policy
from rltool.policy.shipping.team import TrainedTeam
from rltool.policy.shipping.trained import TrainedPolicy, policy_inside
from rltool.policy.shipping.wrappers import WrappedPolicy
from rltool.runs import RunDirectory
from rltool.runs.code import warn_of_changed_code
from rltool.runs.listing import short_name
from rltool.seeding import global_streams_seeded
from rltool.storage.eval_env import evaluated_env, merged
from rltool.storage.imports import locate
from rltool.storage.key_paths import with_keys_of
from rltool.storage.plain_values import name_with_colon
from rltool.storage.signed_config import config_beside
from rltool.trainers.evaluation.baselines import RandomPlayer, RulePlayer
from rltool.trainers.evaluation.checkpoint import make_env_for
from rltool.trainers.evaluation.env import (
    check_same_bounds,
    complete_eval_env,
    describe_changes,
    make_env_for_seed,
)
from rltool.trainers.evaluation.evaluator import Player
from rltool.trainers.evaluation.view import EnvView

Section = dict[str, Any]


class Contestant(ABC):
    config: Section  # `env` and `eval_env` in full, once the env is made

    def guarded(self) -> AbstractContextManager[None]:
        return nullcontext()

    def make_env(
        self, env: Section, eval_env: Section | None, seed: int, mode: RenderMode
    ) -> tuple[BatchedEnv, str]:
        """The env, and in words which it is. An `eval_env` of None sets a run's own aside."""
        if "id" not in env:
            raise UsageError("Only a run knows its env. Say which to play, as in env=CartPole-v1")
        settings = EnvSettings.of(with_keys_of({}, env) | {"id": canonical_env_id(env["id"])})
        settings = replace(settings, wrappers=[x.describe() for x in settings.wrapper_recipes()])
        # There is no training here that these could be meant for.
        own = [key for key in ("randomize", "opponent", "opponent_noise") if env.get(key)]
        eval_env = {key: asdict(settings)[key] for key in own} | (eval_env or {})
        self.config = {"env": asdict(settings), "eval_env": complete_eval_env(settings, eval_env)}
        played = evaluated_env(self.config)
        typed = {key: played[key] for key in (*env, *eval_env) if played.get(key)}
        changes = describe_changes({key: typed[key] for key in typed if key != "id"}, "env")
        in_words = ", with ".join(filter(None, [short_name(played["id"]), changes]))
        return make_env_for_seed(EnvSettings.of(played), seed, mode), in_words

    def is_deterministic(self, wanted: bool | None) -> bool:
        return wanted is not False

    def known_rates(self) -> list[str]:
        """Metrics such as `is_success`, which an env may give only when an episode succeeds."""
        return []

    @abstractmethod
    def player(self, env: BatchedEnv, view: EnvView) -> Player: ...


class Loaded(Contestant):
    def __init__(self, policy: Policy | Mapping[Any, Policy]) -> None:
        self._policy = policy

    def player(self, env: BatchedEnv, view: EnvView) -> Player:
        """The env gets the very actions that `load_policy` would give."""
        policies, device = by_agent(self._policy), torch.device(env.device)
        if any(next(each.parameters()).device != device for each in policies.values()):
            # The caller goes on with its own, where they are.
            policies = {name: each.to(device) for name, each in copy.deepcopy(policies).items()}
        backend = choose_backend("auto", device, *policies.values())
        players = Players(assign_rows(policies, backend, env), env)
        for name, policy in policies.items():
            group = env.places[name].group
            check_same_bounds(policy.actions.layout, env.groups[group].actions)
            env.use_actions(group, policy.actions)
        return players


class Stored(Loaded):
    def __init__(self, location: Path, trust: bool, vec_normalize: str | Path | None) -> None:
        self._opened = open_policy(location, trust, vec_normalize=vec_normalize)
        super().__init__(self._opened.policy)

    def guarded(self) -> AbstractContextManager[None]:
        return self._opened.checkpoint.guarded()

    def known_rates(self) -> list[str]:
        config = config_beside(self._opened.checkpoint.path)
        metrics = config and RunDirectory.read_summary(config.parent).get("metrics")
        return [*filter(is_rate, metrics)] if isinstance(metrics, dict) else []

    def make_env(
        self, env: Section, eval_env: Section | None, seed: int, mode: RenderMode
    ) -> tuple[BatchedEnv, str]:
        given = merged(env, eval_env or {})
        made = make_env_for(self._opened, given, eval_env is not None, seed, mode)
        warn_of_changed_code(self._opened.checkpoint.path)
        return made


class Baseline(Contestant):
    """`target` is what a config calls it."""

    target: str


class Chance(Baseline):
    target = RANDOM

    def is_deterministic(self, wanted: bool | None) -> bool:
        if wanted:
            raise UsageError("Random play cannot be deterministic. Leave deterministic= out.")
        return False

    def player(self, env: BatchedEnv, view: EnvView) -> Player:
        return RandomPlayer(env)


class Rule(Baseline):
    def __init__(self, rule: Any) -> None:
        self._given = self.rule = rule
        self._name = getattr(rule, "__name__", type(rule).__name__)
        if isinstance(rule, str):
            self._given = rule = find_file_target(rule, "policy") or rule
            with global_streams_seeded(0):
                self.rule, self._name = locate(rule), short_name(rule)

    @property
    def target(self) -> str:  # type: ignore[override]
        return self._given if isinstance(self._given, str) else name_with_colon(self._given)

    def is_deterministic(self, wanted: bool | None) -> bool:
        if wanted is False:
            raise UsageError("A rule has no distribution to sample. Leave deterministic= out.")
        return True

    def player(self, env: BatchedEnv, view: EnvView) -> Player:
        return RulePlayer(self.rule, self._name, env, view)


class _Sampler:
    """A policy inside wrappers of its own, which only its `sample` applies."""

    def __init__(self, policy: WrappedPolicy) -> None:
        self._policy = policy

    def reset(self) -> None:
        self._policy.reset()

    def __call__(self, observation: Any, action_mask: Any = None) -> Any:
        return self._policy.sample(observation, action_mask)


def contestant_for(policy: Any, trust: bool, vec_normalize: str | Path | None) -> Contestant:
    if isinstance(policy, os.PathLike) or (
        isinstance(policy, str) and names_a_checkpoint(policy, "policy")
    ):
        return Stored(Path(policy), trust, vec_normalize)
    if trust or vec_normalize is not None:
        setting = "trust" if trust else "vec_normalize"
        raise UsageError(f"{setting}= is for opening a checkpoint. Leave it out.")
    if isinstance(policy, str):
        return Chance() if policy == RANDOM else Rule(policy)
    if isinstance(policy, WrappedPolicy):
        return Rule(_Sampler(policy))
    if isinstance(policy, TrainedPolicy):
        return Loaded(policy_inside(policy))
    if isinstance(policy, TrainedTeam):
        return Loaded({name: policy_inside(own) for name, own in policy.policies.items()})
    if isinstance(policy, Policy):
        return Loaded(policy)
    if not callable(policy):
        raise UsageError(
            'policy takes a run, a path, a loaded policy, a function or "random", not a '
            f"{type(policy).__name__}. Of an agent, give agent.policy."
        )
    return Rule(policy)
