"""A nested space as a flat list of leaves. It is plain data: a policy loads without Gymnasium."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rltool.arrays import Observation
from rltool.errors import UsageError
from rltool.spaces.leaf import Leaf
from rltool.spaces.treatment import usual_treatment
from rltool.spaces.values import split_observation

if TYPE_CHECKING:
    import gymnasium


class Layout:
    """The leaves of a space in a fixed order, with Dict keys sorted."""

    def __init__(self, description: dict[str, Any]) -> None:
        self.description = description
        self.leaves = tuple(_leaves(description, ()))

    @classmethod
    def of(cls, space: "gymnasium.Space[Any]", role: str) -> "Layout":
        unusable: dict[tuple[Any, ...], Any] = {}
        description = _describe(space, (), unusable)
        if unusable:
            raise _no_network_takes(unusable, role)
        layout = cls(description)
        if not sum(leaf.size for leaf in layout.leaves):
            raise UsageError(f"The {role} space is empty: {space}.")
        return layout

    def split(self, observation: Any) -> tuple[Observation, bool]:
        """One observation or a batch as `[rows, ...]` leaves, and whether it was a batch."""
        return split_observation(self.leaves, observation)

    def nest(self, parts: Sequence[Any]) -> Any:
        """One value for each leaf, in the space's own dicts and tuples."""
        if not self.leaves[0].path:
            return parts[0]
        return _nest(self.description, iter(parts), dict, tuple)

    def column_names(self, root: str) -> list[str]:
        return [name for leaf in self.leaves for name in leaf.column_names(root)]

    def space(self) -> "gymnasium.Space[Any]":
        return self._space_of([_leaf_space(leaf) for leaf in self.leaves])

    def _space_of(self, leaves: Sequence[Any]) -> "gymnasium.Space[Any]":
        from gymnasium import spaces

        return _nest(self.description, iter(leaves), spaces.Dict, spaces.Tuple)

    def with_bounds(self, bounds: Sequence[tuple[np.ndarray, np.ndarray]]) -> "Layout":
        """The same leaves, each with another low and high."""
        leaves = [
            _leaf_space(replace(leaf, low=np.asarray(low), high=np.asarray(high)))
            for leaf, (low, high) in zip(self.leaves, bounds, strict=True)
        ]
        return Layout.of(self._space_of(leaves), "action")

    def treated(self, treatments: Sequence[str]) -> "Layout":
        """The same leaves, each with that treatment."""
        layout, pairs = copy.copy(self), zip(self.leaves, treatments, strict=True)
        layout.leaves = tuple(replace(leaf, treatment=each) for leaf, each in pairs)
        return layout

    def only(self, is_kept: Callable[[str], bool]) -> "Layout":
        """The leaves of those kinds, under their own keys."""
        return Layout(_pruned(self.description, is_kept))

    def fits(self, other: "Layout") -> bool:
        """Whether a network made for one can take the other. The bounds of a Box may differ."""
        return self._outline() == other._outline()

    def _outline(self) -> list[tuple[Any, ...]]:
        return [(leaf.path, str(leaf), leaf.shape, leaf.stored_dtype) for leaf in self.leaves]

    def __str__(self) -> str:
        return _nest(
            self.description,
            map(str, self.leaves),
            lambda items: "{" + ", ".join(f"{key}: {item}" for key, item in items) + "}",
            lambda items: "(" + ", ".join(items) + ")",
        )


def _describe(space: Any, path: tuple[Any, ...], unusable: dict[Any, Any]) -> dict[str, Any]:
    """Adds to `unusable`, by its path, each part that is of no kind that a leaf can be."""
    from gymnasium import spaces

    match space:
        case spaces.Dict():
            items = [
                [key, _describe(space[key], (*path, key), unusable)]
                for key in sorted(space.keys(), key=str)
            ]
            return {"kind": "Dict", "items": items}
        case spaces.Tuple():
            items = [
                [index, _describe(part, (*path, index), unusable)]
                for index, part in enumerate(space.spaces)
            ]
            return {"kind": "Tuple", "items": items}
        case spaces.Box():
            kind, low, high = "Box", space.low, space.high
        case spaces.Discrete():
            kind, low, high = "Discrete", space.start, space.start + space.n - 1
        case spaces.MultiDiscrete():
            kind, low, high = "MultiDiscrete", space.start, space.start + space.nvec - 1
        case spaces.MultiBinary():
            kind, low, high = "MultiBinary", np.array(0), np.array(1)
        case _:
            unusable[path] = space
            return {}
    return {
        "kind": kind,
        "shape": list(space.shape),
        "dtype": np.dtype(space.dtype).name,
        "low": _compact(np.asarray(low)),
        "high": _compact(np.asarray(high)),
    }


def _no_network_takes(parts: dict[tuple[Any, ...], Any], role: str) -> UsageError:
    keys = [".".join(map(str, path)) for path in parts]
    found = [
        f"a {type(space).__name__}" + (f" under {key}" if key else "")
        for key, space in zip(keys, parts.values(), strict=True)
    ]
    advice = "Convert it in the env or with a wrapper (env.wrappers)."
    if role == "observation" and all(keys):
        advice = f"Leave that out with 'env.ignore_keys=[{','.join(keys)}]', or convert it."
    return UsageError(
        f"The {role} space has {' and '.join(found)}, which rltool cannot handle.\nIt takes "
        "Gymnasium's Box, Discrete, MultiDiscrete and MultiBinary, and Dicts and Tuples of those. "
        + advice
    )


def _compact(bound: np.ndarray) -> Any:
    """One number where all are equal, as an image's are."""
    return bound.flat[0].item() if bound.size and (bound == bound.flat[0]).all() else bound.tolist()


def _leaves(node: dict[str, Any], path: tuple[str | int, ...]) -> Iterator[Leaf]:
    if "items" in node:
        for key, item in node["items"]:
            yield from _leaves(item, (*path, key))
    else:
        shape, dtype = tuple(node["shape"]), np.dtype(node["dtype"])
        low, high = (np.broadcast_to(np.array(node[end], dtype), shape) for end in ("low", "high"))
        leaf = Leaf(path, node["kind"], shape, dtype, low, high)
        yield replace(leaf, treatment=usual_treatment(leaf))


def _pruned(node: dict[str, Any], is_kept: Callable[[str], bool]) -> dict[str, Any]:
    if "items" not in node:
        return node
    items = [[key, _pruned(item, is_kept)] for key, item in node["items"]]
    kept = [pair for pair in items if pair[1].get("items", is_kept(pair[1]["kind"]))]
    return node | {"items": kept}


def _nest(node: dict[str, Any], parts: Iterator[Any], make_dict: Any, make_tuple: Any) -> Any:
    if "items" not in node:
        return next(parts)
    items = [(key, _nest(item, parts, make_dict, make_tuple)) for key, item in node["items"]]
    return make_dict(items) if node["kind"] == "Dict" else make_tuple([item for _, item in items])


def _leaf_space(leaf: Leaf) -> "gymnasium.Space[Any]":
    from gymnasium import spaces

    dtype, low = leaf.dtype.type, leaf.low.copy()
    match leaf.kind:
        case "Box":
            return spaces.Box(low, leaf.high.copy(), leaf.shape, dtype)
        case "Discrete":
            # Older versions of Gymnasium take no dtype.
            width: dict[str, Any] = {} if dtype is np.int64 else {"dtype": dtype}
            return spaces.Discrete(leaf.counts[0], start=int(low), **width)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(np.reshape(leaf.counts, leaf.shape), dtype, start=low)
    return spaces.MultiBinary(leaf.size if len(leaf.shape) == 1 else leaf.shape)
