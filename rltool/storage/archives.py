"""A tree of tensors and plain values in one safetensors file.

The tensors are stored under their paths in the tree; everything else is JSON in the file's header.
One file can be replaced atomically, and neither part can hold code. It is written here piece by
piece, so that saving a large memory needs no second copy of it.
"""

import json
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from safetensors import SafetensorError, safe_open

from rltool.errors import UsageError
from rltool.storage.files import write_atomically

FORMAT_VERSION = 2
MAX_HEADER_BYTES = 16 * 2**20
MAX_FILE_BYTES = 16 * 2**30
_TENSOR = "$tensor"
_PIECE_BYTES = 2**20
# The header opens with the checksum of all that follows it.
_OPENING = b'{"__metadata__":{"crc32":"%08x",'
_CHECKED_FROM = 8 + len(_OPENING % 0)
_DTYPES = {
    torch.bool: "BOOL",
    torch.bfloat16: "BF16",
    **{getattr(torch, f"float{bits}"): f"F{bits}" for bits in (16, 32, 64)},
    **{getattr(torch, f"int{bits}"): f"I{bits}" for bits in (8, 16, 32, 64)},
    **{getattr(torch, f"uint{bits}"): f"U{bits}" for bits in (8, 16, 32, 64)},
}


class Damaged(UsageError):
    """A file is missing, or is not as it was written."""


def write_archive(path: Path, kind: str, contents: Mapping[str, Any]) -> None:
    tensors: dict[str, torch.Tensor] = {}

    def set_tensors_aside(value: Any, name: str) -> Any:
        if isinstance(value, Mapping):
            return {key: set_tensors_aside(item, f"{name}/{key}") for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [set_tensors_aside(item, f"{name}/{i}") for i, item in enumerate(value)]
        if isinstance(value, torch.Tensor | np.ndarray):
            if isinstance(value, np.ndarray):
                value = torch.from_numpy(np.require(value, requirements=["C", "WRITEABLE"]))
            while name[1:] in tensors:  # a key with a slash in it can spell another's path
                name += "~"
            tensors[name[1:]] = value.detach()
            return {_TENSOR: name[1:]}
        return value.item() if isinstance(value, np.generic) else value

    metadata = {
        "format": f"rltool-{kind}",
        "format_version": str(FORMAT_VERSION),
        "contents": json.dumps(set_tensors_aside(contents, "")),
    }
    # The widest elements come first, so that every tensor is aligned.
    ordered = dict(sorted(tensors.items(), key=lambda item: -item[1].element_size()))
    header = _header(metadata, ordered)
    if len(header) > MAX_HEADER_BYTES:
        raise UsageError(
            f"Cannot write {path}: its plain values take more than {MAX_HEADER_BYTES:,} bytes. "
            "Keep large state in arrays."
        )
    with write_atomically(path) as scratch, scratch.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        checksum = zlib.crc32(header[_CHECKED_FROM - 8 :])
        for piece in (piece for tensor in ordered.values() for piece in _pieces(tensor)):
            checksum = zlib.crc32(piece, checksum)
            file.write(piece)
        file.seek(8)
        file.write(_OPENING % checksum)


def _header(metadata: dict[str, str], tensors: Mapping[str, torch.Tensor]) -> bytes:
    entries: dict[str, Any] = {"__metadata__": {"crc32": "0" * 8, **metadata}}
    end = 0
    for name, tensor in tensors.items():
        start, end = end, end + tensor.nbytes
        dtype = _DTYPES[tensor.dtype]
        entries[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": [start, end]}
    header = json.dumps(entries, separators=(",", ":")).encode()
    return header + b" " * (-len(header) % 8)


def _pieces(tensor: torch.Tensor) -> Iterator[memoryview]:
    if tensor.numel():
        flat = tensor.contiguous().as_strided([tensor.numel()], [1])
        for piece in flat.view(torch.uint8).split(_PIECE_BYTES):
            yield piece.cpu().numpy().data


def read_archive(path: Path, kind: str, max_bytes: int | None = MAX_FILE_BYTES) -> dict[str, Any]:
    """Without `max_bytes`, the file may be too large to copy, so its tensors are mapped from it.

    Let go of those soon: Windows neither replaces nor deletes a file that is mapped.
    """
    if not path.is_file():
        raise Damaged(f"There is no file {path}.")
    try:
        with path.open("rb") as raw:
            _check_sizes(raw, path, max_bytes)
            with safe_open(path, framework="pt") as file:
                header = file.metadata() or {}
                _check_format(header, path, kind)
                _check_sum(raw, path)

                def with_tensor(node: dict[str, Any]) -> Any:
                    if _TENSOR not in node:
                        return node
                    mapped = file.get_tensor(node[_TENSOR])
                    return mapped if max_bytes is None else mapped.clone()

                return json.loads(header["contents"], object_hook=with_tensor)
    except UsageError:
        raise
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise Damaged(f"{path} is not an rltool {kind}, or is cut off or damaged.") from error


def _check_sizes(file: BinaryIO, path: Path, max_bytes: int | None) -> None:
    """safetensors itself refuses a tensor that is declared larger than the file."""
    size = path.stat().st_size
    if max_bytes is not None and size > max_bytes:
        raise UsageError(f"{path} is larger than the limit of {max_bytes:,} bytes.")
    if MAX_HEADER_BYTES < int.from_bytes(file.read(8), "little") <= size:
        raise Damaged(f"{path} has a header past the limit of {MAX_HEADER_BYTES:,} bytes.")


def _check_format(header: Mapping[str, str], path: Path, kind: str) -> None:
    if header.get("format") != f"rltool-{kind}":
        raise Damaged(f"{path} holds tensors, but is not an rltool {kind}.")
    if (version := int(header["format_version"])) > FORMAT_VERSION:
        raise UsageError(
            f"{path} has format version {version}, and this rltool reads up to "
            f"{FORMAT_VERSION}. Upgrade rltool."
        )


def _check_sum(file: BinaryIO, path: Path) -> None:
    file.seek(8)
    opening, checksum = file.read(_CHECKED_FROM - 8), 0
    while piece := file.read(_PIECE_BYTES):
        checksum = zlib.crc32(piece, checksum)
    if opening != _OPENING % checksum:
        raise Damaged(f"{path} does not match its checksum: it was altered or damaged.")
