"""What a user's module meets while it is imported: the same in every command and process."""

import gc
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from rltool.errors import UsageError
from rltool.seeding import global_streams_seeded, seed_global_streams

_SEED = 0  # stored runs were trained on the data that their files drew under this one


@contextmanager
def importing(name: str) -> Iterator[None]:
    """`name` is that of the module or its file, for messages."""
    arguments = [name] if _is_rltools_command() else sys.argv
    try:
        with _replaced(sys, "argv", arguments), _streams_seeded(), _entropy_fixed():
            yield
    except SystemExit as stop:
        raise UsageError(
            f"Importing {name} ended the program, with sys.exit({stop.code!r}).\nIf it parses "
            'arguments or runs as a script, put that under `if __name__ == "__main__":`.'
        ) from None


def _is_rltools_command() -> bool:
    """The arguments of a user's own script may well be meant for the files that it imports."""
    program = Path(sys.argv[0])
    is_module = program.is_relative_to(Path(__file__).parents[1])
    return program.stem == "rltool" or is_module or program.match("submitit/core/_submit.py")


@contextmanager
def _streams_seeded() -> Iterator[None]:
    if "torch" in sys.modules:
        with global_streams_seeded(_SEED):
            yield
        return
    # A worker is spared torch, unless the module itself imports it.
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        seed_global_streams(_SEED)
        sys.meta_path.insert(0, finder := _SeededTorch())
        stack.callback(sys.meta_path.remove, finder)
        yield


class _SeededTorch:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name) if name == "torch" else None
        if spec is None:
            return None
        load = spec.loader.exec_module

        def load_and_seed(torch: ModuleType) -> None:
            load(torch)
            torch.default_generator.manual_seed(_SEED)

        spec.loader.exec_module = load_and_seed
        return spec


@contextmanager
def _entropy_fixed() -> Iterator[None]:
    """Makes an unseeded `default_rng()` repeat its draws too, but only until the import is over."""
    source = random.Random(_SEED)
    given: list[int] = []

    def entropy(bits: int) -> int:
        given.append(source.getrandbits(bits))
        return given[-1]

    with _replaced(np.random.bit_generator, "randbits", entropy):
        yield
    for each in gc.get_objects() if given else ():
        if issubclass(type(each), np.random.BitGenerator):
            own = getattr(each.seed_seq, "entropy", None)
            if any(own is number for number in given):
                each.state = type(each)().state


@contextmanager
def _replaced(module: ModuleType, name: str, value: Any) -> Iterator[None]:
    before = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, before)
