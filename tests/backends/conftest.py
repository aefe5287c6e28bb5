import random
import zlib

import pytest
import torch

from rltool.backends.native import backend as native
from rltool.backends.native import splitting


@pytest.fixture
def rng(request):
    seed = zlib.crc32(request.node.name.encode())
    torch.manual_seed(seed)
    return random.Random(seed)


@pytest.fixture
def without_the_check(monkeypatch):
    """These tests are stricter, and say more when they fail."""
    monkeypatch.setattr(native, "check", lambda *_: None)


@pytest.fixture
def however_small(monkeypatch):
    monkeypatch.setattr(splitting, "_LEAST_PROGRAM", 1e-9)
    monkeypatch.setattr(splitting, "_LEAST_PIECE", 1e-9)
