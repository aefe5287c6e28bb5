import numpy as np
import pytest

from rltool.errors import UsageError
from rltool.memories import FrameMemory, RandomMemory, capacity
from tests.memories.reference import add, declare


def test_a_huge_memory_is_refused_with_its_size_and_setting(device):
    memory = declare(RandomMemory(10**12, device=device, priorities=True))
    for use in (memory.check_fits, lambda: add(memory), memory.state_dict):
        with pytest.raises(UsageError, match=r"take 40\.0 TB.*\n.*memory\.memory_size") as refusal:
            use()
        assert "memory=frames" not in str(refusal.value)


def test_stacked_images_are_pointed_to_frames():
    memory = declare(RandomMemory(10**9), (84, 84, 4), np.uint8)
    with pytest.raises(UsageError, match=r"56\.5 TB.*\n.*memory=frames"):
        memory.check_fits()


def test_a_huge_frame_memory_names_max_size():
    memory = declare(FrameMemory(10**10, (84, 84), 4), (84, 84), np.uint8)
    with pytest.raises(UsageError, match=r"70\.8 TB.*\n.*memory\.max_size"):
        memory.check_fits()


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/jobs/mine", {"jobs/mine/memory.max": "max", "jobs/memory.max": "2000000"}),
        ("0::/", {"memory.max": "2000000"}),
        ("3:cpu:/a\n2:memory:/b", {"memory/b/memory.limit_in_bytes": "2000000"}),
    ],
)
def test_a_control_group_s_limit_counts(tmp_path, monkeypatch, membership, limits):
    for name, text in (limits | {"own": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(capacity, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(capacity, "_GROUPS", tmp_path)
    declare(RandomMemory(50_000)).check_fits()
    with pytest.raises(UsageError, match=r"take 2\.3 MB, and this machine has 2\.0 MB"):
        declare(RandomMemory(100_000)).check_fits()
