import warnings
from contextlib import contextmanager

import pytest
import torch

from tests.envs.forms import NO_GPU
from tests.gpu.pretend import PretendGpu


class RealGpu:
    device = torch.device("cuda", 0)

    @contextmanager
    def counting_waits(self):
        waits = []
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                yield waits
            finally:
                torch.cuda.set_sync_debug_mode("default")
        waits += [f"{x.filename}:{x.lineno}" for x in seen if "called a sync" in str(x.message)]


@pytest.fixture(params=["pretend", pytest.param("real", marks=NO_GPU)])
def gpu(request):
    if request.param == "real":
        yield RealGpu()
    else:
        with PretendGpu().installed() as pretend:
            yield pretend
