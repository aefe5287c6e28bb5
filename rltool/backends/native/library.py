"""The kernels' machine code: compiled once per machine, kept in the user's cache, and loaded."""

import ctypes
import hashlib
import logging
import sys
from importlib.metadata import version
from pathlib import Path

import llvmlite.binding as llvm

from rltool.backends.native import machine, thread_pool
from rltool.caches import cache_folder, write_in_one_move

SYMBOL_PREFIX = "rltool_"
DIGEST_BYTES = 32


class Library:
    """Loaded kernels. `run(job)` releases the GIL, as every ctypes call does."""

    def __init__(self, code: bytes) -> None:
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine.target_machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self._addresses: dict[str, int] = {}
        kernel = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)
        self.run, self._serve = kernel(self.address("run")), kernel(self.address("serve"))
        # Through a method, so that the code lives as long as a helper runs it.
        self.thread_pool = thread_pool.ThreadPool(self._help)

    def _help(self, mailbox: int) -> None:
        self._serve(mailbox)

    def address(self, kernel: str) -> int:
        """Where a kernel's code is."""
        if kernel not in self._addresses:
            address = self._engine.get_function_address(SYMBOL_PREFIX + kernel)
            if not address:
                raise KeyError(f"there is no kernel {kernel}")
            self._addresses[kernel] = address
        return self._addresses[kernel]


def load_library() -> Library:
    """The kernels from the cache, or else freshly compiled."""
    path = cache_folder() / f"kernels-{cache_key()}.bin"
    if code := read_cached(path):
        return Library(code)
    from rltool.backends.native.kernels.build import build

    logging.getLogger("rltool").warning(
        "Compiling kernels for this machine. This happens once and takes about 30 seconds."
    )
    code = build(SYMBOL_PREFIX)
    write_cached(path, code)
    return Library(code)


def cache_key() -> str:
    """A digest of all that decides the machine code, so that no other CPU is ever given it."""
    kernels = sorted(Path(__file__).with_name("kernels").glob("*.py"))
    sources = [Path(machine.__file__), Path(thread_pool.__file__), *kernels]
    tools = version("numba"), version("llvmlite"), sys.implementation.cache_tag
    digest = hashlib.sha256(repr((tools, machine.TRIPLE, machine.CPU, machine.FEATURES)).encode())
    for source in sources:
        digest.update(source.read_bytes())
    return digest.hexdigest()[:24]


def read_cached(path: Path) -> bytes | None:
    """The code in a cache file, unless the file is missing or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    digest, code = content[:DIGEST_BYTES], content[DIGEST_BYTES:]
    return code if hashlib.sha256(code).digest() == digest else None


def write_cached(path: Path, code: bytes) -> None:
    try:
        write_in_one_move(path, hashlib.sha256(code).digest() + code)
    except OSError as error:
        logging.getLogger("rltool").warning(
            "The kernels could not be cached in %s (%s), so the next run will compile them again. "
            "Set RLTOOL_CACHE_DIR to a folder that you can write.",
            path.parent,
            error.strerror,
        )
