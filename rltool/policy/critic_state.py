"""An observation of `Dict(policy=..., critic=...)` has a part that only a critic may see."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from rltool.arrays import Array, Observation
from rltool.spaces import Layout

_PARTS = {"critic", "policy"}  # as in `rltool.envs`, which a shipped policy does not import


class SplitLayout(NamedTuple):
    policy: Layout
    critic: Layout | None  # In an observation, its leaves come first.


def split_layout(layout: Layout) -> SplitLayout:
    """What the policy sees, and the critic's state if there is one."""
    parts = dict(layout.description.get("items", ()))
    if parts.keys() != _PARTS:
        return SplitLayout(layout, None)
    return SplitLayout(Layout(parts["policy"]), Layout(parts["critic"]))


def policy_part(observation: Any) -> Any:
    is_split = isinstance(observation, Mapping) and observation.keys() == _PARTS
    return observation["policy"] if is_split else observation


def state_names(count: int) -> tuple[list[str], list[str]]:
    """In `Step.extras` and in a memory: those of the state's arrays before a step, and after."""
    names = [f"state[{index}]" for index in range(count)]
    return names, [f"next_{name}" for name in names]


def state_extras(state: Observation, next_state: Observation) -> dict[str, Array]:
    before, after = state_names(len(state))
    return dict(zip(before + after, (*state, *next_state), strict=True))
