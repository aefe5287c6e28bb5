"""Compares an exported file with its policy, on usual and extreme observations."""

from collections.abc import Callable
from itertools import accumulate

import numpy as np
import torch

from rltool.errors import UsageError
from rltool.policy.shipping.standalone import Standalone, as_arrays
from rltool.spaces import Leaf
from rltool.spaces.treatment import largest_bound

Run = Callable[[list[np.ndarray]], list[np.ndarray]]

_TOLERANCE = 1e-5  # of an action's range
_BATCHES = (1, 7, 32)
_STEPS = 8
_FAR = 1e3  # stands in for a missing bound
_NO_BOUND = 1e9
_ROUNDING = 1e-6


def largest_difference(module: Standalone, run: Run) -> float:
    """The largest difference in an action, as a share of its range. A mismatch is an error."""
    generator, largest = np.random.default_rng(0), 0.0
    actions = module.policy.actions.layout.leaves
    for rows in _BATCHES:
        state = None
        for step in range(_STEPS):
            inputs = draw_inputs(module, rows, generator, extreme=step >= _STEPS - 2)
            if state is not None:
                inputs[-2] = state
            expected, found = _outputs(module, inputs), run(inputs)
            for index, port in enumerate(module.outputs):
                right, given = expected[index], found[index]
                if (right.shape, right.dtype) != (given.shape, given.dtype):
                    raise _mismatch(f"{port.name} is {given.dtype}{list(given.shape)}", rows)
                scale = _range(right, actions[index] if index < len(actions) else None)
                difference = _distance(right, given) / scale
                if not (difference <= _TOLERANCE).all():
                    explained = _rounding_error(module, inputs, index, right) / scale
                    if not (difference <= _TOLERANCE + explained).all():
                        worst = f"{difference.max():.3g} of its range"
                        raise _mismatch(f"{port.name} differs by {worst}", rows)
                if index < len(actions):
                    largest = max(largest, float(difference.max()))
            state = expected[-1] if module.has_state else None
    return largest


def draw_inputs(
    module: Standalone, rows: int, generator: np.random.Generator, extreme: bool = False
) -> list[np.ndarray]:
    policy = module.policy
    inputs = [draw_leaf(leaf, rows, generator, extreme) for leaf in policy.observations.leaves]
    if not extreme:
        _move_to_usual(module, inputs, generator)
    if policy.masked:
        counts = policy.actions.counts
        mask = generator.random((rows, sum(counts))) < 0.5
        for end, count in zip(accumulate(counts), counts, strict=True):
            mask[range(rows), generator.integers(end - count, end, rows)] = True
        if not module.mask_leaves:
            inputs.append(mask)
        for index in module.mask_leaves:
            part, mask = np.split(mask, [inputs[index][0].size], axis=1)
            inputs[index][...] = part.reshape(inputs[index].shape)
    if module.has_state:
        inputs += [policy.initial_carry(rows)[0].numpy(), generator.random(rows) < 0.3]
    return [part.astype(port.dtype) for part, port in zip(inputs, module.inputs, strict=True)]


def draw_leaf(leaf: Leaf, rows: int, generator: np.random.Generator, extreme: bool) -> np.ndarray:
    """Values within the bounds, or if `extreme` on them."""
    low, high = leaf.low.astype(float), leaf.high.astype(float)
    reach, anchor = _FAR if extreme else 1.0, np.clip(0, low, high)
    low = np.where(low > -_NO_BOUND, low, np.maximum(anchor - reach, low))
    high = np.where(high < _NO_BOUND, high, np.minimum(anchor + reach, high))
    share = generator.random((rows, *leaf.shape))
    values = low + (high - low) * (share.round() if extreme else share)
    return (values if leaf.dtype.kind == "f" else values.round()).astype(leaf.dtype)


def _move_to_usual(
    module: Standalone, inputs: list[np.ndarray], generator: np.random.Generator
) -> None:
    """Draws Boxes where the scaler saw them. Far from there, its clip would hide any fault."""
    scaler, leaves = module.policy.encoder.scaler, module.policy.observations.leaves
    boxes = [index for index, leaf in enumerate(leaves) if leaf.treatment == "numbers"]
    sizes = [leaves[index].size for index in boxes]
    if not hasattr(scaler, "inverse") or np.shape(getattr(scaler, "mean", ())) != (sum(sizes),):
        return
    scaled = generator.standard_normal((len(inputs[0]), sum(sizes)), np.float32)
    parts = scaler.inverse(torch.from_numpy(scaled)).split(sizes, 1)
    for index, part in zip(boxes, parts, strict=True):
        values = part.numpy(force=True).reshape(inputs[index].shape)
        leaf = leaves[index]
        inputs[index][...] = (values * (largest_bound(leaf) if leaf.is_grid else 1)).clip(
            leaf.low, leaf.high
        )


@torch.no_grad()
def _outputs(
    module: Standalone, inputs: list[np.ndarray], weights: dict[str, torch.Tensor] | None = None
) -> list[np.ndarray]:
    tensors = tuple(map(torch.tensor, inputs))
    return as_arrays(torch.func.functional_call(module, weights or {}, tensors))


def _rounding_error(
    module: Standalone, inputs: list[np.ndarray], index: int, expected: np.ndarray
) -> np.ndarray:
    """How far the policy's own output moves with its last digits, as it does at a near-tie."""
    generator, moved = torch.Generator().manual_seed(0), []
    for _ in range(16):
        weights = {
            name: weight * (1 + _ROUNDING * torch.randn(weight.shape, generator=generator))
            for name, weight in module.named_parameters()
        }
        moved.append(_distance(expected, _outputs(module, inputs, weights)[index]))
    return np.max(moved, axis=0)


def _distance(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.abs(one.astype(float) - other.astype(float))


def _range(values: np.ndarray, leaf: Leaf | None) -> np.ndarray | float:
    """Whole numbers must be equal, and what has no bounds is judged by its own size."""
    if values.dtype.kind != "f":
        return 1.0
    own_size = np.maximum(np.abs(values), 1)
    if leaf is None:
        return own_size
    width = leaf.high.astype(float) / 2 - leaf.low.astype(float) / 2  # halves do not overflow
    return np.where((width > 0) & (width < _NO_BOUND / 2), 2 * width.clip(0, _NO_BOUND), own_size)


def _mismatch(finding: str, rows: int) -> UsageError:
    return UsageError(
        f"The exported policy does not act as the checkpoint does: in a batch of {rows}, "
        f"{finding}. No file was written.\nAn export freezes what a network keeps in Python, such "
        "as a counter or a random number. rltool.load_policy runs any network."
    )
