"""Builds the envs that a config describes."""

import functools
import inspect
from contextlib import ExitStack, suppress
from typing import Any, Literal

import gymnasium
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.wrappers import TimeLimit

from rltool.envs.adapters.attributes import layers_of
from rltool.envs.adapters.interfaces import Interface, find_interface, known_interfaces
from rltool.envs.adapters.resets import with_usual_reset
from rltool.envs.adapters.vector import VectorEnvs
from rltool.envs.compiled.batch import serial_envs
from rltool.envs.compiled.env import CompiledEnv
from rltool.envs.factory.creating import Creator
from rltool.envs.factory.failures import explain_exit_in_making
from rltool.envs.factory.games import make_games
from rltool.envs.factory.ignoring import ignoring_keys, team_ignoring_keys
from rltool.envs.factory.normalizers import normalizers_in, warn_of_unsaved_statistics
from rltool.envs.factory.processes import is_self_contained, usual_processes
from rltool.envs.factory.registry import is_atari
from rltool.envs.factory.rendering import check_renders, made_to_render
from rltool.envs.factory.repeating import RepeatedActions
from rltool.envs.factory.settings import EnvSettings
from rltool.envs.single_agent import SingleAgentEnv
from rltool.envs.tasks.task import Task
from rltool.envs.tasks.wrappers import TaskWrapper, TeamTaskWrapper
from rltool.envs.workers.spread import SpreadEnvs
from rltool.errors import UsageError
from rltool.settings import convert
from rltool.storage.objects import Carried

RenderMode = Literal["rgb_array", "human"] | None

_FOR_TEAMS = ("num_envs", "kwargs", "wrapper", "exclusive", "snapshots", "metrics")
_FOR_TEAM_COPIES = ("ignore_keys", "curriculum", "randomize")


def make_env(
    settings: EnvSettings,
    default_num_envs: int = 1,
    render_mode: RenderMode = None,
    cores: int | None = None,
) -> Any:
    """The `BatchedEnv` that the settings describe.

    `render_mode` is the first copy's. Given `cores`, Gymnasium's own envs spread over up to that
    many processes, and Atari keeps to as many threads.
    """
    for name, value in vars(settings).items():
        if name not in ("id", "kwargs", "wrappers") and "${" in str(value):
            raise UsageError(f"env.{name} is {value}, and nothing is interpolated here.")
    render_mode = convert(render_mode, RenderMode, "render_mode")
    settings.check_opponent()
    creator = Creator(settings)
    usual = 1 if settings.exclusive else max(default_num_envs, settings.processes or 1)
    count = settings.num_envs or usual
    if atari := is_atari(creator.source):
        _refuse_opponent(settings)
        env = _make_atari(settings, creator.source, count, render_mode, cores)
    else:
        settings.refuse_atari_settings()
        with ExitStack() as opened:  # a copy may hold a port or a device
            env = _make_copies(settings, creator, count, render_mode, cores or 1, opened)
            opened.pop_all()
    try:
        if not settings.compiled and env.attribute("compiled") is not False:
            raise UsageError(f"{settings.id} is no CompiledEnv. Leave env.compiled out.")
        env.reduce_metrics(settings.metrics)
        if isinstance(env, SingleAgentEnv):
            _configure(env, settings, atari)
        if settings.task_attributes():
            env.task = Task(env.for_each_copy, settings.curriculum, settings.randomize)
            env.time_limit = env.time_limit and (env.task.longest_time_limit() or env.time_limit)
    except UsageError:
        env.close()
        raise
    make_twin = None if settings.exclusive else functools.partial(make_env, settings, count)
    env.snapshots.configure(settings.snapshots, make_twin)
    return env


def _configure(env: SingleAgentEnv, settings: EnvSettings, atari: bool) -> None:
    env.detects_masks = settings.action_masks
    env.step_timeout_s = settings.step_timeout_s
    env.clips_rewards = atari if settings.clip_rewards is None else settings.clip_rewards
    if atari if settings.terminal_on_life_loss is None else settings.terminal_on_life_loss:
        env.watch_lives()
    if settings.action_bounds is not None:
        env.supply_action_bounds(*settings.action_bounds)
    for name in normalizers_in(env):
        warn_of_unsaved_statistics(name)


def _make_atari(
    settings: EnvSettings, spec: Any, count: int, render_mode: str | None, cores: int | None
) -> Any:
    from rltool.envs.adapters.atari import make_atari  # it needs the optional ale_py

    settings.refuse_task_in_vector()
    if choice := settings.choice_for_plain_envs():
        raise UsageError(
            f"Atari games run in ALE's own threads, so {choice} cannot apply. Leave it out."
        )
    if settings.wrapper not in ("auto", "gymnasium"):
        raise UsageError(f"{spec.id} is a Gymnasium env. Leave env.wrapper at auto.")
    for wrapper in settings.wrapper_recipes():
        if inspect.isclass(wrapper.target) and issubclass(wrapper.target, gymnasium.Wrapper):
            raise UsageError(
                f"{wrapper.name} wraps single envs, and {spec.id} is a vector env that has the "
                "standard preprocessing already. Leave it out, or use a vector wrapper."
            )
    games = make_atari(spec, count, settings, threads=cores and min(count, cores))
    if render_mode:
        games.show(render_mode)
    return VectorEnvs(_wrap(games, settings))


def _make_copies(
    settings: EnvSettings,
    creator: Creator,
    count: int,
    render_mode: str | None,
    cores: int,
    opened: ExitStack,
) -> Any:
    """Each copy is entered in `opened`, which closes them if something fails."""
    is_batch = settings.vectorization == "native" or creator.makes_only_batches
    first = creator.make_batch(count, render_mode) if is_batch else creator.make_one(render_mode)
    interface = _interface_of(_entered(opened, first), settings)
    if interface.takes_copies:
        if settings.opponent is None:
            _refuse_for_teams(settings, "sync", *_FOR_TEAM_COPIES)
        settings.check_may_copy(count)
        check_renders(first, render_mode, settings.id)
        copies = [first, *(_entered(opened, creator.make_one()) for _ in range(count - 1))]
        if settings.opponent is not None:
            return make_games(copies, settings, _wrap)
        if names := settings.task_attributes():
            copies = [TeamTaskWrapper(each, names) for each in copies]
        keys = settings.ignore_keys
        return interface.adapt(team_ignoring_keys(copies, keys) if keys else copies)
    _refuse_opponent(settings)
    adapted = interface.adapt(first)
    if isinstance(adapted, VectorEnv):
        check_renders(adapted, render_mode, settings.id)
        return _finish_vector(adapted, settings)
    if not isinstance(adapted, gymnasium.Env):
        _refuse_for_teams(settings, "native")
        _check_count(adapted, settings)
        check_renders(first, render_mode, settings.id)
        return adapted
    if settings.vectorization == "native":
        raise UsageError(f"{settings.id} is not a vector env. Use env.vectorization=sync.")
    settings.check_may_copy(count)
    if is_batch and not settings.exclusive:  # its argument num_envs means something else
        opened.close()
        adapted = interface.adapt(_entered(opened, creator.make_one(render_mode)))

    first = _finish_plain(adapted, settings, render_mode)
    objects = Carried(vars(settings))
    makers = [
        functools.partial(_make_plain, settings, mode, objects)
        for mode in [render_mode, *[None] * (count - 1)]
    ]
    if spreading := _spreading(settings, creator, count, 1 if render_mode else cores):
        opened.pop_all()  # it closes its own
        return SpreadEnvs(first, makers, *spreading)
    return serial_envs([first, *(_entered(opened, make()) for make in makers[1:])])


def _spreading(
    settings: EnvSettings, creator: Creator, count: int, cores: int
) -> tuple[Any, ...] | None:
    """The last arguments of `SpreadEnvs`, for copies that may leave this process."""
    if settings.vectorization == "async":
        return None, None
    if settings.processes:
        return settings.processes, None
    if settings.vectorization == "auto" and count > 1 and is_self_contained(creator, settings):
        processes = usual_processes(creator, count, cores)
        return processes, "fork" if processes > 1 else None, True
    return None


def _entered(opened: ExitStack, env: Any) -> Any:
    def close() -> None:
        with suppress(Exception):  # the failure that leads here matters more
            env.close()

    opened.callback(close)
    return env


def _interface_of(env: Any, settings: EnvSettings) -> Interface:
    if interface := find_interface(env, settings.wrapper):
        return interface
    raise UsageError(
        f"{settings.id} makes a {type(env).__name__}, not an env. Derive it from gymnasium.Env."
        f"\n{known_interfaces()}"
    )


def _make_plain(settings: EnvSettings, render_mode: str | None, objects: Carried) -> Any:
    """A worker that is not forked gets the settings' `objects` by unpickling this call."""
    env = Creator(settings, is_second=True).make_one(render_mode)
    return _finish_plain(_interface_of(env, settings).adapt(env), settings, render_mode)


def _finish_plain(env: Any, settings: EnvSettings, render_mode: str | None) -> Any:
    if isinstance(env.unwrapped, CompiledEnv):
        env.unwrapped.compiled &= settings.compiled
        if settings.step_timeout_s and env.unwrapped.compiled:
            raise UsageError(
                "Nothing can interrupt compiled code, so env.step_timeout_s cannot apply. Leave it "
                "out, or set env.compiled=false."
            )
    limit = settings.max_episode_steps
    if limit and not any(_ends_episodes_at(limit, layer) for layer in layers_of(env)):
        env = TimeLimit(env, limit)
    env = made_to_render(env, render_mode, settings.id)
    if settings.action_repeat and settings.action_repeat > 1:
        env = RepeatedActions(with_usual_reset(env), settings.action_repeat)
    env = with_usual_reset(_wrap(env, settings))
    return TaskWrapper(env, names) if (names := settings.task_attributes()) else env


def _ends_episodes_at(limit: int, layer: Any) -> bool:
    """A user's env may have that attribute, and leave it to others to end its episodes."""
    is_known = isinstance(layer, TimeLimit) or type(layer).__module__.startswith("rltool.")
    return is_known and getattr(layer, "_max_episode_steps", None) == limit


def _finish_vector(env: Any, settings: EnvSettings) -> Any:
    _check_count(env, settings)
    settings.refuse_task_in_vector()
    if choice := settings.choice_for_plain_envs():
        problem = f"{choice} cannot apply. Leave it out"
    elif settings.max_episode_steps not in (
        None,
        getattr(env.unwrapped, "max_episode_steps", None),
    ):
        problem = "env.max_episode_steps cannot apply. Give its own copies a time limit"
    else:
        return VectorEnvs(_wrap(env, settings))
    raise UsageError(f"{settings.id} is a vector env already, so {problem}.")


def _check_count(env: Any, settings: EnvSettings) -> None:
    if settings.num_envs not in (None, env.num_envs):
        raise UsageError(
            f"{settings.id} is a vector env already, with {env.num_envs} copies. Set "
            f"env.num_envs={env.num_envs}, or let it take an argument num_envs."
        )


def _refuse_opponent(settings: EnvSettings) -> None:
    if settings.opponent is not None:
        raise UsageError(
            f"env.opponent is for a PettingZoo game, and {settings.id} is none. Leave it out."
        )


def _refuse_for_teams(settings: EnvSettings, vectorization: str, *taken: str) -> None:
    for name in settings.changed():
        value = getattr(settings, name)
        if name not in _FOR_TEAMS + taken and (name, value) != ("vectorization", vectorization):
            raise UsageError(
                f"env.{name} cannot apply to {settings.id}, an env of several agents. Leave it "
                "out; the env's own arguments go in env.kwargs."
            )


def _wrap(env: Any, settings: EnvSettings) -> Any:
    is_vector = isinstance(env, VectorEnv)
    misfit = gymnasium.Wrapper if is_vector else VectorWrapper
    for wrapper in settings.wrapper_recipes():
        if inspect.isclass(wrapper.target) and issubclass(wrapper.target, misfit):
            raise _other_kind_of_wrapper(wrapper.name, settings, is_vector)
        try:
            env = wrapper.build(env)
        except SystemExit as error:
            raise explain_exit_in_making(wrapper.name, error) from error
    return ignoring_keys(env, settings.ignore_keys) if settings.ignore_keys else env


def _other_kind_of_wrapper(name: str, settings: EnvSettings, is_vector: bool) -> UsageError:
    """The other vectorization is advised only where the env has that form."""
    wraps, found = ("single", "vector") if is_vector else ("vector", "single")
    advice = "Use one of gymnasium.wrappers" + (".vector" if is_vector else "")
    creator = Creator(settings)
    if is_vector and settings.vectorization == "native" and not creator.makes_only_batches:
        advice += ", or env.vectorization=sync"
    elif not is_vector and getattr(creator.source, "vector_entry_point", None):
        advice += ", or env.vectorization=native"
    return UsageError(f"{name} wraps {wraps} envs, and this is a {found} env. {advice}.")
