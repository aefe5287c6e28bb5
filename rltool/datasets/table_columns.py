"""Which columns of a table hold what, and the spaces that they stand for."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rltool.datasets.settings import DatasetSettings
from rltool.errors import UsageError, suggest
from rltool.metrics import listed, printable
from rltool.spaces import ActionCodec, Layout

Path = tuple[Any, ...]
_TRACE_NAME = re.compile(r"((?:\.[^.\[\]]+)*)((?:\[\d+\])*)")  # what follows the role


class TableColumns:
    """`numbers` has the place in the header of each role's columns, in the order of its leaves."""

    def __init__(
        self,
        name: str,
        header: Sequence[str | None],
        settings: DatasetSettings,
        of_env: tuple[Layout, ActionCodec] | None,
    ) -> None:
        self._name, self._named = name, settings.columns
        self.header = [(each or "").strip() for each in header]
        self._folded = [each.casefold() for each in self.header]
        if of_env is None:
            self.observations = self._layout("observation", settings.observation_space)
            self.actions = ActionCodec(self._layout("action", settings.action_space))
        else:
            self.observations, self.actions = of_env
        layouts = {"observation": self.observations, "action": self.actions.layout}
        self.numbers = {role: self._of_layout(role, layout) for role, layout in layouts.items()}
        if self._is_there("next_observation"):
            self.numbers["next_observation"] = self._of_layout(
                "next_observation", self.observations
            )
        for role in ("episode", "step", "reward", "terminated", "truncated"):
            if self._is_there(role) or (role == "episode" and role not in self._named):
                self.numbers[role] = [self._find(self._named.get(role, role), role)]
        self._find_masks()

    def leaves_out(self, role: str) -> bool:
        """Whether the table lacks it, and the settings do not say that this is meant."""
        return role not in self.numbers and role not in self._named

    def _is_there(self, role: str) -> bool:
        if role in self._named:
            return self._named[role] is not None
        return bool(self._starting_with(role))

    def _starting_with(self, role: str) -> list[int]:
        pattern = re.compile(rf"{role}(\..+|\[.+)?")
        return [place for place, each in enumerate(self._folded) if pattern.fullmatch(each)]

    def _find(self, column: Any, role: str) -> int:
        if isinstance(column, Mapping | list | tuple):
            raise UsageError(
                f"dataset.columns.{role} has {column} where one column's name belongs."
            )
        wanted = str(column).strip()
        places = [place for place, each in enumerate(self._folded) if each == wanted.casefold()]
        if len(places) > 1:  # Only then does letter case tell columns apart.
            places = [place for place in places if self.header[place] == wanted] or places
        if len(places) == 1:
            return places[0]
        if places:
            raise UsageError(f"{self._name} has {len(places)} columns {printable(wanted)}.")
        advice = suggest(wanted, self.header) if role in self._named else ""
        advice = advice or f"Name yours with dataset.columns.{role}."
        if role == "episode":
            advice += " If its rows are all in the order of time, set dataset.columns.episode=null."
        raise UsageError(
            f"{self._name} has no column {printable(wanted)}. {advice}\n"
            f"Its columns are {listed(self.header)}."
        )

    def _of_layout(self, role: str, layout: Layout) -> list[int]:
        if role not in self._named:
            places = [self._find(self._as_typed(name), role) for name in layout.column_names(role)]
            extra = [self.header[x] for x in self._starting_with(role) if x not in places]
            own_keys = {
                leaf.column_names(role)[0].partition("[")[0].casefold() for leaf in layout.leaves
            }
            if extra := [name for name in extra if name.partition("[")[0].casefold() in own_keys]:
                raise UsageError(
                    f"{self._name} has a column {printable(extra[0])}, and the env's {role}s are "
                    f"{layout}. They do not fit."
                )
            return places
        parts = _flattened(self._named[role])
        leaves = layout.leaves
        if list(parts) == [()]:
            names, sizes_fit = parts[()], len(parts[()]) == sum(leaf.size for leaf in leaves)
        else:
            by_leaf = [parts.get(tuple(map(str, leaf.path)), []) for leaf in leaves]
            names = [name for part in by_leaf for name in part]
            sizes_fit = [*map(len, by_leaf)] == [leaf.size for leaf in leaves]
            sizes_fit &= len(parts) == len(leaves)
        if not sizes_fit:
            raise UsageError(
                f"dataset.columns.{role} must name a column for each number of {layout}: by key, "
                f"or in one list in the order {listed(layout.column_names(role))}."
            )
        return [self._find(name, role) for name in names]

    def _as_typed(self, name: str) -> str:
        """People write `action` for the trace's `action[0]`, where there is but one."""
        bare = name.removesuffix("[0]")
        is_meant = name.casefold() not in self._folded and bare.casefold() in self._folded
        return bare if is_meant else name

    def _find_masks(self) -> None:
        if self.actions.continuous:
            return
        width, column = sum(self.actions.counts), 0
        if self._is_there("action_mask"):
            usual = [f"action_mask[{index}]" for index in range(width)]
            names = _flattened(self._named.get("action_mask", usual)).get((), [])
            if len(names) != width:
                raise UsageError(f"dataset.columns.action_mask must be a list of {width} columns.")
            self.numbers["action_mask"] = [self._find(name, "action_mask") for name in names]
        for leaf in self.observations.leaves:
            if leaf.path == ("action_mask",) and leaf.size == width:
                part = slice(column, column + width)
                self.numbers["action_mask"] = self.numbers["observation"][part]
                if "next_observation" in self.numbers:
                    self.numbers["next_mask"] = self.numbers["next_observation"][part]
            column += leaf.size

    # Without an env

    def _layout(self, role: str, described: Any) -> Layout:
        shapes = self._shapes(role)
        kinds = _flattened(described, keeps_lists=True) if described is not None else {}
        setting = f"dataset.{role}_space"
        for path in kinds.keys() - shapes.keys() - {()}:
            keys = [".".join(each) for each in shapes]
            raise UsageError(
                f"{setting}.{'.'.join(path)} names no part of the {role}. "
                + suggest(".".join(path), keys)
            )
        tree: dict[Any, Any] = {}
        for path, shape in shapes.items():
            kind = kinds.get(path, kinds.get(()))
            if kind is None and role == "action":
                example = (
                    "{" + ",".join(f"{each[0]}:..." for each in shapes) + "}" if path else "..."
                )
                raise UsageError(
                    f"A table does not say what {'.'.join([role, *path])} can be. Add env=ID, or "
                    f"'{setting}={example}' with a count of choices such as 3, or bounds such as "
                    "[0,80]."
                )
            node = tree
            for key in (role, *path)[:-1]:
                node = node.setdefault(key, {})
            node[(role, *path)[-1]] = _space(kind, shape, ".".join([setting, *path]))
        return Layout.of(_nested(tree[role]), role)

    def _shapes(self, role: str) -> dict[Path, tuple[int, ...] | None]:
        """Of each part. None is that of a single column, which only its kind settles."""
        if role in self._named:
            parts = _flattened(self._named[role], keeps_lists=True).items()
            return {path: (len(x),) if isinstance(x, list) else None for path, x in parts}
        indices = defaultdict(list)
        for place in self._starting_with(role) or [self._find(role, role)]:
            name = self.header[place]
            name = name if name.startswith(role) else name.lower()  # whose case is not the keys'
            if not (match := _TRACE_NAME.fullmatch(name[len(role) :])):
                raise UsageError(f"The column {printable(name)} of {self._name} needs its env=.")
            indices[tuple(match[1].split(".")[1:])].append(
                [*map(int, re.findall(r"\d+", match[2]))]
            )
        prefixes = Counter(path[:length] for path in indices for length in range(len(path) + 1))
        for path, found in indices.items():
            if len({*map(len, found)}) > 1 or prefixes[path] > 1:
                part = ".".join([role, *path])
                raise UsageError(
                    f"{self._name} has columns of several forms for {printable(part)}."
                )
        return {path: tuple((np.max(x, 0) + 1).tolist()) for path, x in indices.items()}


def _flattened(given: Any, keeps_lists: bool = False, path: Path = ()) -> dict[Path, Any]:
    """By the path of keys. Each value is a list, unless it `keeps_lists` apart from the others."""
    if isinstance(given, Mapping):
        parts = (_flattened(item, keeps_lists, (*path, str(key))) for key, item in given.items())
        return {key: value for part in parts for key, value in part.items()}
    if isinstance(given, list | tuple):
        return {path: list(given)}
    return {path: given if keeps_lists else [given]}


def _space(kind: Any, shape: tuple[int, ...] | None, setting: str) -> spaces.Space[Any]:
    if type(kind) is int and kind > 1:
        return spaces.MultiDiscrete(np.full(shape, kind)) if shape else spaces.Discrete(kind)
    shape = (1,) if shape is None else shape
    try:
        low, high = (-np.inf, np.inf) if kind is None else kind
        low, high = (np.broadcast_to(np.float32(end), shape) for end in (low, high))
        if (low < high).all():
            return spaces.Box(low.copy(), high.copy(), shape)
    except (TypeError, ValueError):
        pass
    raise UsageError(
        f"{setting} must be a count of 2 or more choices, or [low,high], not {kind!r}."
    )


def _nested(node: Any) -> spaces.Space[Any]:
    if not isinstance(node, dict):
        return node
    return spaces.Dict({key: _nested(item) for key, item in node.items()})
