"""Objects from plain descriptions: `{"_target_": "rltool.models.MLP", "hidden": [64, 64]}`."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from rltool.errors import UsageError
from rltool.settings import complete_arguments
from rltool.storage.imports import locate, name_of, with_absolute_file
from rltool.storage.objects import needs_reference
from rltool.storage.plain_values import target_name

Spec: TypeAlias = Any  # a class, its name, or a mapping of `_target_` and arguments


@dataclass(frozen=True)
class Recipe:
    """A class and its checked arguments, but for those that are known only when it is built."""

    target: Callable[..., Any]
    name: str
    arguments: dict[str, Any]

    @classmethod
    def of(
        cls,
        spec: Spec,
        section: str,
        default: Mapping[str, Any] | None = None,
        **signature: Any,
    ) -> "Recipe":
        """Checks `spec`. Where it names the class of `default`, or none, it inherits from it.

        `signature` tells `complete_arguments` which arguments come later.
        """
        target, name, given = split_spec(spec, section, default)
        if default:
            default_target, _, inherited = split_spec(default, section)
            if target is default_target:
                given = inherited | given
        return cls(target, name, complete_arguments(target, given, section, **signature))

    def build(self, *args: Any, **kwargs: Any) -> Any:
        return self.target(*args, **(build_nested(self.arguments) | kwargs))

    def describe(self) -> dict[str, Any]:
        return {"_target_": self.name, **self.arguments}

    def __str__(self) -> str:
        given = [
            f"{key}={value}"
            for key, value in self.arguments.items()
            if value is not None and not self._is_off_by_default(key, value)
        ]
        name = getattr(self.target, "__name__", self.name)
        return f"{name}({', '.join(given)})" if given else name

    def _is_off_by_default(self, key: str, value: Any) -> bool:
        if not isinstance(value, int | str) or value not in (0, "none"):
            return False
        parameter = inspect.signature(self.target).parameters.get(key)
        return parameter is not None and parameter.default == value


def split_spec(
    spec: Spec, section: str, default: Mapping[str, Any] | None = None
) -> tuple[Any, str, dict[str, Any]]:
    """The class that `spec` names, a name that finds it from any folder, and the arguments."""
    if isinstance(spec, functools.partial):
        spec = {"_target_": spec.func, **spec.keywords}
    arguments = dict(spec) if isinstance(spec, Mapping) else {"_target_": spec}
    named = arguments.pop("_target_", None) or (default or {}).get("_target_")
    if named is None:
        raise UsageError(f"{section} needs a _target_: the class to build.")
    target = locate(named) if isinstance(named, str) else named
    if not callable(target) or not hasattr(target, "__qualname__"):
        raise UsageError(f"{section} must name a class or a function, not {named!r}.")
    if isinstance(named, str):
        named = with_absolute_file(named)
    else:
        named = target_name(target) if needs_reference(target) else name_of(target)
    return target, named, arguments


def build_nested(value: Any) -> Any:
    """Builds the descriptions inside an argument, as Hydra does, `_partial_` included."""
    if isinstance(value, list):
        return [build_nested(item) for item in value]
    if not isinstance(value, Mapping):
        return value
    built = {key: build_nested(item) for key, item in value.items()}
    if "_target_" not in built:
        return built
    target, partial = locate(built.pop("_target_")), built.pop("_partial_", False)
    return functools.partial(target, **built) if partial else target(**built)
