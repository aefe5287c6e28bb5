"""From the keywords of `rltool.train` to the overrides that the same words would give."""

import os
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from hydra.core.override_parser.types import Override, OverrideType, ValueType
from omegaconf import Container, OmegaConf

from rltool.config.catalog import GROUPS
from rltool.envs.given import env_section, plain_spec
from rltool.errors import UsageError
from rltool.storage.objects import is_reference
from rltool.storage.plain_values import as_plain, target_name

_ENV = r"(eval_)?env"
_AGENT = r"(agents\.[^.]+\.)?"
_NAMES_A_CLASS = re.compile(
    rf"{_AGENT}(agent|model|critic_model|memory|noise|scheduler|preprocessor\.\w+)|trainer"
    rf"|({_ENV}\.wrappers|callbacks)\.\d+"
)
# These go to a constructor, which may take any object.
_IS_AN_ARGUMENT = re.compile(
    rf"({_ENV}\.kwargs|({_ENV}\.wrappers|callbacks)\.\d+"
    rf"|{_AGENT}(model|critic_model|memory|noise|scheduler|preprocessor\.\w+))\..+"
)


def plain_keywords(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Classes become their names, and other objects references."""
    return {key: _plain(value, key) for key, value in keywords.items()}


def as_overrides(plain: Mapping[str, Any]) -> list[Override]:
    return [
        Override(OverrideType.CHANGE, key, ValueType.ELEMENT, _without_tuples(value))
        for key, value in plain.items()
    ]


def with_tuples(config: Any, plain: Mapping[str, Any]) -> Any:
    """Composing has made lists of the tuples among the keywords, and an env may need them back."""
    for key, value in plain.items():
        if re.match(rf"{_ENV}\b", key):
            for part in reversed(key.split(".")):
                value = {part: value}
            config = _like(value, config)
    return config


def _like(given: Any, value: Any) -> Any:
    if isinstance(given, dict) and isinstance(value, dict):
        return {key: _like(given.get(key), item) for key, item in value.items()}
    if isinstance(given, list | tuple) and isinstance(value, list) and len(given) == len(value):
        return type(given)(map(_like, given, value))
    return value


def _without_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_tuples(item) for key, item in value.items()}
    return list(map(_without_tuples, value)) if isinstance(value, list | tuple) else value


def _plain(value: Any, key: str) -> Any:
    if isinstance(value, Container):  # This is a part of the config of the user's own Hydra app.
        value = OmegaConf.to_container(value, resolve=True)
    if value is None or type(value) is str:
        return value
    if key.endswith("._target_"):
        return target_name(value) if callable(value) else value
    if _IS_AN_ARGUMENT.fullmatch(key):
        return as_plain(value)
    if re.fullmatch(rf"{_ENV}\.id", key):
        # A partial stays whole, since its arguments have no place under this key.
        return target_name(value) if isinstance(value, partial) else env_section(value)["id"]
    if re.fullmatch(_ENV, key):
        value = env_section(value)
    elif key == "callbacks" and not isinstance(value, list | tuple):
        value = [value]
    elif _NAMES_A_CLASS.fullmatch(key) and not isinstance(value, Mapping):
        return _class_of_section(value, key)
    if isinstance(value, Mapping):
        return {name: _plain(item, f"{key}.{name}") for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, f"{key}.{index}") for index, item in enumerate(value)]
    return _setting(value, key)


def _class_of_section(value: Any, key: str) -> Any:
    # An object, such as a network, may be callable too, but has no name of its own.
    if hasattr(getattr(value, "func", value), "__qualname__"):
        return plain_spec(value)
    if key.startswith("callbacks."):
        return as_plain(value, place=int(key.partition(".")[2]))
    kind = type(value).__name__
    example = f'{{"_target_": {kind}, ...}}' if hasattr(value, "__dict__") else "a dict of settings"
    raise UsageError(
        f"A run builds its own {key}, so it takes a class or {example}, and not a {kind} object. "
        "For objects that you have built, use rltool.trainers.SequentialTrainer."
    )


def _setting(value: Any, key: str) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    plain = as_plain(value)
    if isinstance(plain, dict) and is_reference(plain.get("_target_")):
        wanted = "a name" if key in GROUPS else "text, numbers, booleans and lists of them"
        raise UsageError(f"{key} takes {wanted}, not a {type(value).__name__}.")
    return plain
