"""Compiles an env's two functions into its driver, or finds that in the cache."""

import ctypes
import linecache
import re
import sys
import tempfile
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

from rltool.caches import cache_folder
from rltool.envs.compiled.pointers import GENERATOR
from rltool.envs.compiled.sources import Sources
from rltool.errors import UsageError

_OWN_FILES = [Path(__file__).with_name(f"{x}.py") for x in ("driver", "pointers", "records")]
_ADVICE = (
    "Compiled code can use numbers, NumPy arrays, tuples, math and plain functions of those. "
    "env.compiled=false runs the env as Python."
)

_drivers: dict[str, tuple[Any, Any]] = {}  # by digest: Numba's function, and the one to call
_compiling = threading.Lock()


def driver_of(
    reset: Callable[..., Any],
    step: Callable[..., Any],
    state: np.dtype,
    action: np.dtype,
    is_dict: bool,
) -> Any:
    """A C function, which `advance` in driver.py describes."""
    sources = Sources()
    twins = sources.twin_of(reset), sources.twin_of(step)
    sources.digest.update(repr((state, action, is_dict, np.__version__)).encode())
    for file in (*_OWN_FILES, Path(__file__)):
        sources.digest.update(file.read_bytes())
    name = f"rltool_env_{sources.digest.hexdigest()[:24]}"
    with _compiling:
        if name not in _drivers:
            file = cache_folder() / "envs" / f"{name}.py"
            module = sys.modules[name] = ModuleType(name)
            exec(compile(_OWN_FILES[0].read_bytes(), file, "exec"), vars(module))
            vars(module).update(STATE=state, STATE_BYTES=state.itemsize, ACTION=action)
            module.users_reset, module.users_step = twins  # type: ignore[attr-defined]
            module.given_action = numba.njit(module.whole_record if is_dict else module.only_field)  # type: ignore[attr-defined]
            for twin in sources.twins.values():
                twin.py_func.__module__ = twin.py_func.__globals__["__name__"] = name
            if not file.exists():  # It is written once the functions have passed.
                _check(sources, *twins, numba.from_dtype(state), numba.from_dtype(action), is_dict)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", numba.NumbaWarning)  # of what it cannot cache
                compiled = numba.cfunc("int64(int64)", cache=_write(file))(module.advance)
            _drivers[name] = compiled, ctypes.CFUNCTYPE(*[ctypes.c_int64] * 2)(compiled.address)
    return _drivers[name][1]


def _write(file: Path) -> bool:
    """Whether the driver's file is there now. Without it, every run compiles."""
    with suppress(OSError):
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
                (draft := Path(scratch, file.name)).write_bytes(_OWN_FILES[0].read_bytes())
                draft.replace(file)
    return file.exists()


def _check(sources: Sources, reset: Any, step: Any, state: Any, action: Any, is_dict: bool) -> None:
    """Compiles the user's functions alone, so that an error is about their lines."""
    files = {function.__code__.co_filename for function in sources.twins}
    action = action if is_dict else action.typeof("action")
    for twin, arguments in ((reset, (state, GENERATOR)), (step, (state, action, GENERATOR))):
        try:
            twin.compile(arguments)
        except Exception as error:  # Numba refuses in many ways, and tells the place only in words.
            raise _explained(str(error), files, twin.py_func.__code__) from None
    returned = step.nopython_signatures[0].return_type
    parts = list(returned) if isinstance(returned, types.BaseTuple) else []
    if len(parts) != 3 or not all(isinstance(x, types.Number | types.Boolean) for x in parts):
        code = step.py_func.__code__
        raise UsageError(
            f"{_quoted(code.co_filename, code.co_firstlineno)}\nIt must return (reward, "
            f"terminated, truncated) on every path, and returns {returned}. The observation goes "
            "into the state."
        )
    if reset.nopython_signatures[0].return_type != types.none:
        code = reset.py_func.__code__
        raise UsageError(
            f"{_quoted(code.co_filename, code.co_firstlineno)}\nIt must return nothing. The "
            "observation goes into the state."
        )
    for twin in sources.twins.values():
        for result in twin.overloads.values():
            _refuse_lost_fractions(result.type_annotation)


def _explained(message: str, files: set[str], code: Any) -> UsageError:
    message = re.sub(r"\x1b\[\d*m", "", message)
    places = (each for each in re.findall(r'File "(.+?)", line (\d+)', message))
    own = ((file, int(line)) for file, line in places if str(Path(file).resolve()) in files)
    place = next(own, (code.co_filename, code.co_firstlineno))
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


def _quoted(file: str, line: int) -> str:
    return f"{file}, line {line}:\n    {linecache.getline(file, line).strip()}"
