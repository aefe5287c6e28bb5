import pytest
import torch

from rltool.experiments.gpus import gpus_in_turn


@pytest.mark.parametrize(
    ("count", "visible", "settings", "expected"),
    [
        (2, None, {"device": "auto"}, ["0", "1", "0"]),
        (2, "5, GPU-8932f937", {"device": "cuda"}, ["5", "GPU-8932f937", "5"]),
        (2, "3,1,-1,0", {}, ["3", "1", "3"]),  # CUDA reads no further than a bad entry
        (2, None, [{"device": "cuda"}, {"device": "cuda:1"}], [None] * 3),
        (2, None, {"env": {"kwargs": {"device": "cuda:1"}}}, [None] * 3),
        (0, "", {}, [None] * 3),
    ],
)
def test_processes_take_the_visible_gpus_in_turn(count, visible, settings, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert gpus_in_turn(3, settings) == expected
