"""A run saves its env's settings to make the env again, so they cannot hold Python objects."""

import inspect
from collections.abc import Mapping
from typing import Any

from rltool.errors import UsageError

_SCALARS = (str, int, float, bool, type(None))


def check_plain_env(env: Mapping[str, Any]) -> None:
    if type(given := env.get("id")) not in _SCALARS:
        raise UsageError(
            "env.id must be text, by which resuming and evaluating find the env again, not "
            f"{given!r}.\n{_how_to_name(given)} rltool.train takes it as it is."
        )
    check_plain(env.get("kwargs"), "env.kwargs")


def check_plain(value: Any, key: str) -> None:
    if isinstance(value, Mapping):
        for name, item in value.items():
            check_plain(item, f"{key}.{name}")
            if type(name) not in _SCALARS:
                raise UsageError(f"{key} has the key {name!r}. A run can save text and numbers.")
    elif type(value) in (list, tuple):
        for index, item in enumerate(value):
            check_plain(item, f"{key}[{index}]")
    elif type(value) not in _SCALARS:
        raise UsageError(
            f"{key} is of type {type(value).__name__}, and a run can save only dicts, lists, text, "
            "numbers, booleans and None.\nGive it as those, or name a function that makes it, as "
            'in {"_target_": "numpy.load", "file": "table.npy"}. rltool.train takes it as it is.'
        )


def _how_to_name(given: Any) -> str:
    is_code = inspect.isclass(given) or inspect.isfunction(given)
    code = given if is_code else type(getattr(given, "unwrapped", given))
    if not code.__qualname__.isidentifier() or code.__module__ in ("builtins", "functools"):
        return 'Define a class or function at the top of a module, and give "module:Name".'
    arguments = "" if is_code else ", and its arguments in env.kwargs"
    return f'Give "{code.__module__}:{code.__qualname__}"{arguments}.'
