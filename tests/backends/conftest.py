import random
import zlib

import pytest
import torch

from rltool.backends.native import backend as native


@pytest.fixture
def rng(request):
    seed = zlib.crc32(request.node.name.encode())
    torch.manual_seed(seed)
    return random.Random(seed)


@pytest.fixture
def without_the_check(monkeypatch):
    """These tests are stricter, and say more when they fail."""
    monkeypatch.setattr(native, "check", lambda *_: None)
