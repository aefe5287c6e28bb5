"""An observation of `Dict(policy=..., critic=...)` has a part that only a critic may see."""

from collections.abc import Mapping
from typing import Any

from rltool.arrays import Array, Observation
from rltool.spaces import Layout

_PARTS = {"critic", "policy"}  # as in `rltool.envs`, which a shipped policy does not import


def split_layout(layout: Layout) -> tuple[Layout, Layout | None]:
    """What the policy sees, and the critic's state if there is one. Its leaves come first."""
    parts = dict(layout.description.get("items", ()))
    if parts.keys() != _PARTS:
        return layout, None
    return Layout(parts["policy"]), Layout(parts["critic"])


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
