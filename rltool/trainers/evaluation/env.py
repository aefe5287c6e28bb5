"""The env that evaluation plays: that of training, or what `eval_env` makes of it."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np

from rltool.envs import BatchedEnv, EnvSettings, canonical_env_id, make_env
from rltool.envs.factory.families import simulator_of
from rltool.envs.factory.making import RenderMode
from rltool.envs.games.opponents import SELF, canonical_opponent
from rltool.envs.groups import describe_spaces
from rltool.errors import UsageError
from rltool.policy.critic_state import split_layout
from rltool.policy.opponents import seat_stored_opponent
from rltool.runs.listing import short_name
from rltool.seeding import derive_seed, global_streams_seeded
from rltool.spaces import ActionCodec, Layout
from rltool.storage.eval_env import OF_TRAINING_ONLY, evaluated_env, names_another_env
from rltool.storage.flat import flatten, spell
from rltool.storage.key_paths import with_keys_of
from rltool.trainers.evaluation.evaluator import FINAL_SEED
from rltool.trainers.evaluation.video import prepare_to_render


def make_evaluation_env(settings: EnvSettings, render_mode: RenderMode = None) -> BatchedEnv:
    """One copy where the env allows it, so that results do not depend on how it was vectorized."""
    if settings.vectorization != "native":
        settings = replace(settings, vectorization="auto", processes=None)
    if render_mode is not None:
        prepare_to_render(render_mode)
    _refuse_self_play(settings)
    count = 1 if simulator_of(settings.id, settings.wrapper) else None  # not the task's own
    with ExitStack() as opened:
        env = opened.enter_context(
            make_env(replace(settings, num_envs=count), render_mode=render_mode)
        )
        seat_stored_opponent(env)
        opened.pop_all()
    return env


def _refuse_self_play(settings: EnvSettings) -> None:
    if settings.opponent == SELF:
        raise UsageError(
            "env.opponent=self is for training, and an evaluation needs a fixed opponent. Name "
            "random, a rule, a run or a checkpoint."
        )


def make_env_for_seed(settings: EnvSettings, seed: int, render_mode: RenderMode) -> BatchedEnv:
    """What its constructor draws from the global streams is the same for everyone who plays it."""
    with global_streams_seeded(derive_seed(seed, "evaluation env")):
        return make_evaluation_env(settings, render_mode)


def complete_eval_env(env: EnvSettings, given: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """The checked changes, with their code under its full names. It makes no env."""
    if not given:
        return None
    changes: dict[str, Any] = with_keys_of(vars(env), given)
    refuse_copies(changes, "eval_env")
    if idle := [key for key in OF_TRAINING_ONLY if key in changes]:
        raise UsageError(f"eval_env.{idle[0]} would change nothing in evaluation. Leave it out.")
    with _in_eval_env():
        if "id" in changes and "${" not in str(changes["id"]):
            changes["id"] = canonical_env_id(changes["id"])
        if isinstance(changes.get("opponent"), str) and "${" not in changes["opponent"]:
            changes["opponent"] = canonical_opponent(changes["opponent"])
        settings = EnvSettings.of(evaluated_env({"env": vars(env), "eval_env": changes}))
        _refuse_self_play(settings)
        if "wrappers" in changes and "${" not in str(changes["wrappers"]):
            changes["wrappers"] = [recipe.describe() for recipe in settings.wrapper_recipes()]
    return changes


def refuse_copies(given: Mapping[str, Any], section: str) -> None:
    if given.keys() & {"num_envs", "processes"} or given.get("vectorization") in ("sync", "async"):
        raise UsageError(
            "Evaluation plays one copy of the env, so that results do not depend on their number. "
            f"Leave out {section}.num_envs, {section}.processes and {section}.vectorization."
        )


def describe_changes(changes: Mapping[str, Any], section: str) -> str:
    """As they would be typed, but for the folder of a file."""
    words = []
    for key, value in flatten(changes).items():
        if key == "id":
            words.append(f"{section}={short_name(value)}")
        elif key == "opponent":
            words.append(f"{section}.opponent={short_name(value)}")
        elif key == "wrappers":
            names = [each["_target_"] if isinstance(each, Mapping) else each for each in value]
            words.append(f"{section}.wrappers={spell([*map(short_name, names)])}")
        elif key.endswith("._target_"):
            words.append(f"{section}.{key.removesuffix('._target_')}={short_name(str(value))}")
        else:
            words.append(f"{section}.{key}={spell(value)}")
    return " ".join(words)


def check_same_bounds(trained: Layout, found: ActionCodec) -> None:
    """A policy's actions are fractions of their range, which must therefore be the same.

    Where the env has no bounds, the policy brings those that `env.action_bounds` gave it.
    """
    for own, other in zip(trained.leaves, found.layout.leaves, strict=True):
        is_open = own.label("action") in found.unbounded
        if is_open and (other.low <= own.low).all() and (own.high <= other.high).all():
            continue
        if not (np.allclose(own.low, other.low) and np.allclose(own.high, other.high)):
            raise UsageError(
                f"The policy was trained on {own.label('action')} from {own.low} to "
                f"{own.high}; the env's is from {other.low} to {other.high}.\n"
                "The wrapper RescaleAction, in env.wrappers, can make them agree."
            )


class EvaluationEnvs:
    """The envs that a run from a config is evaluated on. At most one is open at a time."""

    def __init__(self, config: Mapping[str, Any], render_mode: RenderMode) -> None:
        self._training, self._changes = config["env"], config.get("eval_env") or {}
        self._settings, self._render_mode = EnvSettings.of(evaluated_env(config)), render_mode
        self._opened = ExitStack()

    def open(self, training_env: BatchedEnv, can_copy: bool) -> BatchedEnv:
        """The env for selection. It is `training_env` itself where there must be no other."""
        self._env = self._training_env = training_env
        if self._changes:
            self._check_copies(can_copy)
            self._warn_of_dropped_kwargs()
            with _in_eval_env():
                self._env = self._make()
            _fit(training_env, self._env)
        elif can_copy:
            self._env = self._make()
        self._can_renew = self._env is not training_env and not self._settings.exclusive
        return self._env

    def renew(self) -> BatchedEnv:
        """The env for a final score: a new one, in which earlier episodes have left nothing."""
        if self._can_renew:
            self._opened.close()
            env = make_env_for_seed(self._settings, FINAL_SEED, self._render_mode)
            self._env = self._opened.enter_context(env)
            _fit(self._training_env, env)
        return self._env

    def _make(self) -> BatchedEnv:
        return self._opened.enter_context(make_evaluation_env(self._settings, self._render_mode))

    def _check_copies(self, can_copy: bool) -> None:
        is_exclusive = self._training.get("exclusive")
        if not (can_copy or is_exclusive):
            raise UsageError(
                "This simulator allows one env only, and eval_env needs a second. Leave it out, "
                "and give those settings to rltool eval afterwards."
            )
        if is_exclusive and "exclusive" not in self._changes:
            raise UsageError(
                "env.exclusive=true allows one copy of the env, and eval_env needs a second.\nIf "
                "that one can be open beside the first, add eval_env.exclusive=false. Otherwise "
                "leave eval_env out, and give those settings to rltool eval afterwards."
            )
        if self._settings.exclusive and not self._changes.keys() & {"id", "kwargs"}:
            raise UsageError(
                "eval_env.exclusive=true is for another env than that of training. For one copy "
                "in all, set env.exclusive=true in its place."
            )

    def _warn_of_dropped_kwargs(self) -> None:
        dropped = [str(key) for key in self._training["kwargs"] if key not in self._settings.kwargs]
        if dropped and names_another_env(self._training, self._changes):
            logging.getLogger("rltool").warning(
                "%s does not get the env.kwargs of training: %s. Its own go in eval_env.kwargs.",
                *(short_name(self._settings.id), ", ".join(dropped)),
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._opened.close()


def _fit(training_env: BatchedEnv, env: BatchedEnv) -> None:
    """From now on, `env` gets the very actions that `training_env` would."""

    def spaces(of: BatchedEnv, name: Any) -> tuple[Layout, Layout]:
        group = of.groups[of.places[name].group]
        return split_layout(group.observations).policy, group.actions.layout

    if training_env.places.keys() != env.places.keys() or not all(
        ours.fits(theirs)
        for name in env.places
        for ours, theirs in zip(spaces(training_env, name), spaces(env, name), strict=True)
    ):
        raise UsageError(
            f"Training has {describe_spaces(training_env.groups)}.\n"
            f"eval_env has {describe_spaces(env.groups)}.\n"
            "One policy must play both. Make them agree, if need be with eval_env.wrappers."
        )
    with _in_eval_env():
        for name in env.places:
            group, trained = env.places[name].group, training_env.places[name].group
            actions = training_env.groups[trained].actions
            check_same_bounds(actions.layout, env.groups[group].actions)
            env.use_actions(group, actions)


@contextmanager
def _in_eval_env() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"In eval_env, where env.KEY is written eval_env.KEY: {error}") from None
