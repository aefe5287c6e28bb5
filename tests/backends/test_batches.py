"""Named, nested batches as the arguments of a compiled function."""

from typing import NamedTuple

import numpy as np
import pytest
import torch

from rltool.backends import make_backend


class Batch(NamedTuple):
    reward: np.ndarray
    parts: dict
    weight: np.ndarray | None = None
    scale: float = 1.0


def total(batch, offset):
    value = batch.scale * batch.reward + batch.parts["a"][0] - batch.parts["b"] + offset
    return {"total": value if batch.weight is None else value * batch.weight}


@pytest.mark.parametrize("name", ["eager", "native"])
def test_a_function_reads_by_name_and_follows_a_changed_constant_or_structure(name):
    compiled = make_backend(name, torch.device("cpu")).compile(total)
    ones = np.ones(2, np.float32)
    batch = Batch(np.float32([1, 2]), {"a": (10 * ones,), "b": 3 * ones})
    assert compiled(batch, 100 * ones)["total"].tolist() == [108, 109]
    assert compiled.scan(batch, 100 * ones)["total"].tolist() == [108, 109]
    assert compiled(batch._replace(scale=2.0), 0 * ones)["total"].tolist() == [9, 11]
    assert compiled(batch._replace(weight=-ones), 0 * ones)["total"].tolist() == [-8, -9]
    swapped = batch._replace(parts={"b": 10 * ones, "a": (3 * ones,)})
    assert compiled(swapped, 0 * ones)["total"].tolist() == [-6, -5]
