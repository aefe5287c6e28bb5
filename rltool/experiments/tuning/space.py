"""A search space: which settings vary, and over what."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from typing import Any, TypeAlias

from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from rltool.config.catalog import SUFFIXES, Catalog
from rltool.errors import UsageError, suggest
from rltool.experiments.settings import is_number, is_within
from rltool.storage.documents import parse_yaml, read_handwritten_yaml
from rltool.storage.flat import LABELS, settings_of, spell

# Scores would not be comparable, or runs would collide.
_FIXED = ("env", "env.id", "run_dir", "seed", "trainer.timesteps", "trainer.updates")
_MEASURES = ("env.metrics", "dataset.held_out", "eval_env", "trainer.metric", "trainer.metric_goal")
_FORMS = "log(1e-5,1e-2), uniform(0,1), int(1,10), or a list of choices such as [32,64]"
_MOST_COMBINATIONS = 100


@dataclass(frozen=True)
class Choices:
    options: list[str]  # as they would be typed

    def __str__(self) -> str:
        return f"[{','.join(self.options)}]"

    def distribution(self) -> Any:
        return CategoricalDistribution(self.options)

    def examples(self) -> list[str]:
        return self.options

    def parameter_for(self, value: Any) -> str | None:
        return typed if (typed := _typed(value)) in self.options else None

    def typed(self, parameter: Any) -> str:
        return str(parameter)


@dataclass(frozen=True)
class Interval:
    kind: str
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.kind}({self.low},{self.high})"

    def distribution(self) -> Any:
        if self.kind == "int":
            return IntDistribution(int(self.low), int(self.high))
        return FloatDistribution(self.low, self.high, log=self.kind == "log")

    def examples(self) -> list[str]:
        # The ends of uniform(1,10) would pass for a whole number, and what lies between would not.
        inside = self.low + (self.high - self.low) / math.pi
        return [self.typed(value) for value in (self.low, self.high, inside)]

    def parameter_for(self, value: Any) -> float | None:
        return value if is_number(value) and self.low <= value <= self.high else None

    def typed(self, parameter: Any) -> str:
        if self.kind == "int":
            return str(round(parameter))
        # Enough digits to tell apart a thousand values of a narrow range, and no more.
        digits = 3 + round(math.log10(max(abs(self.low), abs(self.high)) / (self.high - self.low)))
        return str(min(max(float(f"{parameter:.{digits}g}"), self.low), self.high))


Space: TypeAlias = dict[str, Choices | Interval]


def load_space(name: str | None, changes: Mapping[str, str], catalog: Catalog) -> Space:
    """The space of that name or in that file, with the command line's `changes`."""
    entries = {} if name is None else _entries(_find(name, catalog), catalog, ())
    for key, text in changes.items():
        entry = parse_yaml(text, f"search.{key}")
        if entry is None and entries.get(key) is None:
            raise UsageError(f"search.{key}=null: that is not searched. {suggest(key, entries)}")
        entries[key] = entry
    space = {key: _dimension(key, entry) for key, entry in entries.items() if entry is not None}
    if not space:
        raise UsageError(
            "There is nothing to search. Name a space with search=NAME or search=FILE.yaml, or add"
            " a setting, as in 'search.agent.learning_rate=log(1e-5,1e-2)'"
        )
    return space


def corners(space: Space) -> Iterator[dict[str, str]]:
    """A few points that hold every choice and every end, with each combination of components."""
    examples = {key: dimension.examples() for key, dimension in space.items()}
    rows = [
        {key: values[index % len(values)] for key, values in examples.items()}
        for index in range(max(map(len, examples.values())))
    ]
    yield from rows
    if groups := [key for key in space if "." not in key]:
        for picks in islice(product(*(examples[key] for key in groups)), _MOST_COMBINATIONS):
            yield from (row | dict(zip(groups, picks, strict=True)) for row in rows)


def _find(name: str, catalog: Catalog) -> Path:
    if name.endswith(SUFFIXES):
        return Path(name).expanduser()
    if file := catalog.find(f"search/{name}"):
        return file
    raise UsageError(
        f"There is no search space {name!r}. {suggest(name, catalog.options('search'))}"
    )


def _entries(file: Path, catalog: Catalog, including: tuple[Path, ...]) -> dict[str, Any]:
    if file in including:
        raise UsageError(f"{file} builds on itself. Mend its defaults list.")
    document = read_handwritten_yaml(file)
    entries: dict[str, Any] = {}
    if not isinstance(defaults := document.pop("defaults", []), list):
        raise UsageError(f"{file}: defaults must be a list, as in `defaults: [ppo]`.")
    for name in map(str, defaults):
        # A user's ppo.yaml that builds on ppo means the packaged one.
        base = _find(name, Catalog() if catalog.find(f"search/{name}") == file else catalog)
        entries |= _entries(base, catalog, (*including, file))
    return entries | settings_of(document)


def _dimension(key: str, entry: Any) -> Choices | Interval:
    if key in (*_FIXED, *LABELS) or is_within(key, *_MEASURES):
        raise UsageError(f"{key} is the same for a whole study. Set it with {key}=...")
    if isinstance(entry, list) and entry:
        return Choices([*dict.fromkeys(map(_typed, entry))])
    if not (match := re.fullmatch(r"(log|uniform|int)\((.*)\)", str(entry))):
        raise UsageError(f"search.{key} must be {_FORMS}, not {spell(entry)}.")
    kind, ends = match[1], parse_yaml(f"[{match[2]}]", f"search.{key}")
    if len(ends) != 2 or not all(map(is_number, ends)) or ends[0] >= ends[1]:
        raise UsageError(f"search.{key}: {entry} needs two numbers, the lower one first.")
    if kind == "log" and ends[0] <= 0:
        raise UsageError(f"search.{key}: {entry} must start above 0. Or use uniform().")
    if kind == "int" and any(end % 1 for end in ends):
        raise UsageError(f"search.{key}: {entry} needs whole numbers. Or use uniform().")
    return Interval(kind, *ends)


def _typed(value: Any) -> str:
    """Text that a command line would read as something else gets quotes."""
    if isinstance(value, str) and not re.fullmatch(r"[A-Za-z_][\w./:-]*", value, re.ASCII):
        return "'" + value.replace("'", r"\'") + "'"
    return spell(int(value) if is_number(value) and value % 1 == 0 else value)
