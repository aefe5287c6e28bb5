"""Compiles an env's two functions into its driver, or finds that in the cache."""

import functools
import hashlib
import linecache
import re
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import ir

from rltool.caches import cache_folder, write_in_one_move
from rltool.envs.compiled.pointers import GENERATOR
from rltool.envs.compiled.sources import Sources
from rltool.errors import UsageError, suggest

_FOLDER = Path(__file__).parent
_DIGESTED = ("compiling", "driver", "pointers", "records", "step_rows")
_ADVICE = (
    "Compiled code can use numbers, NumPy arrays, tuples, math and plain functions of those. "
    "env.compiled=false runs the env as Python."
)

_compiled: dict[str, Any] = {}  # by the name of its module
_compiling = threading.Lock()


def driver_of(
    reset: Callable[..., Any],
    step: Callable[..., Any],
    state: np.dtype,
    action: np.dtype,
    is_dict: bool,
) -> Any:
    """`entry` of driver.py for those functions and records, as a Numba `cfunc`."""
    sources = Sources()
    twins = sources.twin_of(reset), sources.twin_of(step)
    sources.digest.update(repr((state, action, is_dict)).encode())

    def fill_in(names: dict[str, Any], has_passed: bool) -> None:
        names.update(STATE=state, STATE_BYTES=state.itemsize, ACTION=action)
        names.update(users_reset=twins[0], users_step=twins[1])
        names.update(given_action=numba.njit(_whole_record if is_dict else _only_field))
        for twin in sources.twins.values():
            twin.py_func.__module__ = twin.py_func.__globals__["__name__"] = names["__name__"]
        if not has_passed:
            _check(sources, *twins, numba.from_dtype(state), numba.from_dtype(action), is_dict)

    return _compiled_copy("driver", "int64(int64, int64)", sources.digest.digest(), fill_in)


def step_rows() -> Any:
    """`entry` of step_rows.py, as a Numba `cfunc`."""
    return _compiled_copy("step_rows", "int64(int64)", b"", lambda *_: None)


def _whole_record(action: Any) -> Any:
    return action


def _only_field(action: Any) -> Any:
    return action.action


def _compiled_copy(
    stem: str, signature: str, digest: bytes, fill_in: Callable[[dict[str, Any], bool], None]
) -> Any:
    """Numba caches by source file, so this compiles a copy that is named for all that it uses."""
    name = f"rltool_{stem}_{hashlib.sha256(digest + _own_digest()).hexdigest()[:24]}"
    with _compiling:
        if name not in _compiled:
            source, file = (
                (_FOLDER / f"{stem}.py").read_bytes(),
                cache_folder() / "envs" / f"{name}.py",
            )
            module = sys.modules[name] = ModuleType(name)
            exec(compile(source, file, "exec"), vars(module))
            fill_in(vars(module), file.exists())
            with suppress(OSError):  # Without the file, every run compiles.
                if not file.exists():
                    write_in_one_move(file, source)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", numba.NumbaWarning)  # of what it cannot cache
                _compiled[name] = numba.cfunc(signature, cache=file.exists())(module.entry)
    return _compiled[name]


@functools.cache
def _own_digest() -> bytes:
    own = b"".join((_FOLDER / f"{stem}.py").read_bytes() for stem in _DIGESTED)
    return hashlib.sha256(own + np.__version__.encode()).digest()


def _check(sources: Sources, reset: Any, step: Any, state: Any, action: Any, is_dict: bool) -> None:
    """Compiles the user's functions alone, so that an error is about their lines."""
    files = {function.__code__.co_filename for function in sources.twins}
    action = action if is_dict else action.typeof("action")
    for twin, arguments in ((reset, (state, GENERATOR)), (step, (state, action, GENERATOR))):
        try:
            twin.compile(arguments)
        except KeyError as error:
            place = sources.place_of(name := error.args[0]) or _start_of(twin)
            problem = f"There is no field {name}. {suggest(name, state.fields)}".strip()
            raise UsageError(f"{_quoted(*place)}\n{problem}") from None
        except Exception as error:  # Numba refuses in many ways, and tells the place only in words.
            raise _explained(str(error), files, _start_of(twin)) from None
    returned = step.nopython_signatures[0].return_type
    parts = list(returned) if isinstance(returned, types.BaseTuple) else []
    if len(parts) != 3 or not all(isinstance(x, types.Number | types.Boolean) for x in parts):
        raise UsageError(
            f"{_quoted(*_start_of(step))}\nIt must return (reward, "
            f"terminated, truncated) on every path, and returns {returned}. The observation goes "
            "into the state."
        )
    if reset.nopython_signatures[0].return_type != types.none:
        raise UsageError(
            f"{_quoted(*_start_of(reset))}\nIt must return nothing. The "
            "observation goes into the state."
        )
    for twin in sources.twins.values():
        for result in twin.overloads.values():
            _refuse_lost_fractions(result.type_annotation)


def _explained(message: str, files: set[str], start: tuple[str, int]) -> UsageError:
    message = re.sub(r"\x1b\[\d*m", "", message)
    places = (each for each in re.findall(r'File "(.+?)", line (\d+)', message))
    own = ((file, int(line)) for file, line in places if str(Path(file).resolve()) in files)
    place = next(own, start)
    lines = (line.strip() for line in message.splitlines())
    cause = next((x for x in lines if x and not x.startswith(("Failed in ", "During:"))), "")
    cause = re.sub(r"Record\(.*\)", "the state or the action", cause).removesuffix(":")
    return UsageError(f"Numba cannot compile {_quoted(*place)}\n{cause}\n{_ADVICE}")


def _refuse_lost_fractions(typed: Any) -> None:
    for block in typed.blocks.values():
        for setting in block.find_insts(ir.SetAttr):
            record, value = typed.typemap[setting.target.name], typed.typemap[setting.value.name]
            is_whole = isinstance(record.typeof(setting.attr), types.Integer | types.Boolean)
            if is_whole and isinstance(value, types.Float):
                raise UsageError(
                    f"{_quoted(setting.loc.filename, setting.loc.line)}\n{setting.attr} holds "
                    "whole numbers, and would lose the fraction. Start it at a float, such as 0.0, "
                    "or store int(...) or round(...)."
                )


def _start_of(twin: Any) -> tuple[str, int]:
    return twin.py_func.__code__.co_filename, twin.py_func.__code__.co_firstlineno


def _quoted(file: str, line: int) -> str:
    return f"{file}, line {line}:\n    {linecache.getline(file, line).strip()}"
