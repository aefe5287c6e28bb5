import json
import multiprocessing
import os
import resource
import signal

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

from rltool.errors import UsageError
from rltool.storage import archives, write_atomically, write_json
from rltool.storage.archives import read_archive, write_archive
from rltool.storage.checkpoints import Checkpoint, find_checkpoint, write_checkpoint


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "saved.safetensors"
    write_archive(path, "memory", {"weights": torch.arange(4.0), "step": 7})
    return path


def assert_is_whole(path):
    contents = read_archive(path, "memory")
    assert (contents["weights"].tolist(), contents["step"]) == ([0, 1, 2, 3], 7)


def test_a_file_is_tensors_and_json_with_a_version(path):
    with safe_open(path, "pt") as file:
        header = file.metadata()
        assert file.keys() == ["weights"]
    assert (header["format"], header["format_version"]) == ("rltool-memory", "2")
    assert json.loads(header["contents"]) == {"weights": {"$tensor": "weights"}, "step": 7}


def test_every_kind_of_array_comes_back(path):
    flat, frozen = torch.arange(6.0), np.broadcast_to(np.uint8(3), (2,))
    arrays = {
        "views": (flat[:2], flat[2:].view(2, 2).T, flat),
        "numpy": [np.arange(3)[::-1], frozen, np.array(True), np.zeros((0, 2))],
        "a/b": [torch.tensor(1)],
        "a": {"b": [torch.tensor(2)]},
    }
    write_archive(path, "memory", arrays)
    loaded = read_archive(path, "memory")
    assert [view.tolist() for view in loaded["views"]] == [[0, 1], [[2, 4], [3, 5]], [*range(6)]]
    assert [array.tolist() for array in loaded["numpy"]] == [[2, 1, 0], [3, 3], True, []]
    assert loaded["numpy"][1].dtype == torch.uint8
    assert (loaded["a/b"], loaded["a"]["b"]) == ([1], [2])


def test_plain_values_come_back(path):
    write_archive(path, "memory", {"all": [2**100, -np.inf, None, "é", np.int64(4), np.True_]})
    assert read_archive(path, "memory") == {"all": [2**100, -np.inf, None, "é", 4, True]}


def test_a_file_cut_off_anywhere_gets_one_line(path):
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(UsageError, match=r"\A.* is cut off or damaged\.\Z"):
            read_archive(path, "memory")


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"format_version": "3"}, "has format version 3, and this rltool reads up to 2. Upgrade"),
        ({"format": "pt"}, "holds tensors, but is not an rltool checkpoint"),
        ({"format_version": "one"}, "damaged"),
        ({"contents": "{"}, "damaged"),
        ({"contents": "[]"}, "damaged"),
        ({"contents": '{"state": {}}'}, "damaged"),
        ({"contents": '{"$tensor": "absent"}'}, "damaged"),
        ({"contents": '{"$tensor": 5}'}, "damaged"),
    ],
)
def test_a_newer_foreign_or_damaged_file_is_refused(path, header, message):
    usual = {"format": "rltool-checkpoint", "format_version": "1", "contents": "{}"}
    save_file({"x": torch.ones(1)}, path, usual | header)
    with pytest.raises(UsageError, match=message):
        Checkpoint.open(path)


def test_a_change_of_any_byte_is_noticed(path):
    whole = path.read_bytes()
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with pytest.raises(UsageError, match=path.name):
            read_archive(path, "memory")


def test_what_is_past_a_limit_is_refused_unread(path):
    tensor = {"dtype": "F32", "shape": [2**40], "data_offsets": [0, 2**42]}
    header = json.dumps({"x": tensor}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header)
    with pytest.raises(UsageError, match="damaged"):
        read_archive(path, "memory")
    path.write_bytes((archives.MAX_HEADER_BYTES + 1).to_bytes(8, "little"))
    os.truncate(path, 2 * archives.MAX_HEADER_BYTES)
    with pytest.raises(UsageError, match="header past the limit of 16,777,216 bytes"):
        read_archive(path, "memory")
    with pytest.raises(UsageError, match="larger than the limit of 1,000 bytes"):
        read_archive(path, "memory", max_bytes=1000)


def test_a_pickle_is_not_opened(path):
    torch.save({"weights": torch.ones(1)}, path)
    with pytest.raises(UsageError, match="is not an rltool checkpoint"):
        Checkpoint.open(path)


def test_an_interrupted_write_leaves_only_the_old_file(path):
    with pytest.raises(KeyboardInterrupt), write_atomically(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert_is_whole(path)
    assert list(path.parent.iterdir()) == [path]


def exit_code_of(function):
    process = multiprocessing.get_context("fork").Process(target=function)
    process.start()
    process.join()
    return process.exitcode


def test_a_full_disk_leaves_only_the_old_file(path):
    def write_too_much():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        with pytest.raises(UsageError, match="Cannot write"):
            write_archive(path, "memory", {"weights": np.ones(1000)})

    assert exit_code_of(write_too_much) == 0
    assert_is_whole(path)
    assert list(path.parent.iterdir()) == [path]


def test_a_killed_write_leaves_the_old_file(path, monkeypatch):
    def die_half_way(tensor):
        os.kill(os.getpid(), signal.SIGKILL)

    monkeypatch.setattr(archives, "_pieces", die_half_way)
    assert exit_code_of(lambda: write_archive(path, "memory", {"x": np.ones(1)})) == -signal.SIGKILL
    assert_is_whole(path)


def test_json_files_hold_only_what_json_can_say(tmp_path):
    write_json(tmp_path / "new" / "a.json", {"x": [np.nan, np.float32(0.5), torch.tensor(2)]})
    assert json.loads((tmp_path / "new" / "a.json").read_text()) == {"x": [None, 0.5, 2]}


@pytest.mark.parametrize("target", [".", "saved.safetensors/below.json"])
def test_an_impossible_place_is_named(path, target):
    with pytest.raises(UsageError, match="Cannot write"):
        write_json(path.parent / target, {})
    assert_is_whole(path)


def test_a_run_directory_stands_for_its_last_checkpoint_and_best_is_chosen_by_name(tmp_path):
    with pytest.raises(UsageError, match="holds no checkpoint"):
        find_checkpoint(tmp_path)
    with pytest.raises(UsageError, match="does not exist"):
        find_checkpoint(tmp_path / "best")
    for name in ("last", "best"):
        write_checkpoint(tmp_path / "checkpoints" / f"{name}.safetensors", {"name": name}, {})
    places = [".", "checkpoints", "last", "best", "checkpoints/best.safetensors"]
    found = [Checkpoint.open(tmp_path / place).description["name"] for place in places]
    assert found == ["last", "last", "last", "best", "best"]
