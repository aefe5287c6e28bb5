"""Compile every kernel into one object file that needs neither Numba nor Python to run."""

import llvmlite.binding as llvm
from numba import cfunc

# Importing these registers their kernels.
from rltool.backends.native.kernels import (  # noqa: F401
    chaining,
    elementwise,
    products,
    reductions,
    sharing,
    softmax,
    windows,
)
from rltool.backends.native.kernels.convention import KERNELS, OPTIONS
from rltool.backends.native.machine import TRIPLE, target_machine


def build(prefix: str) -> bytes:
    """An object file in which each kernel's symbol is `prefix` followed by its name."""
    machine = target_machine()
    library = llvm.parse_assembly("")
    library.triple, library.data_layout = TRIPLE, str(machine.target_data)
    for name, function in KERNELS.items():
        compiled = cfunc("int64(int64)", **OPTIONS)(function)
        module = llvm.parse_assembly(compiled.inspect_llvm())
        for symbol in module.functions:
            if symbol.name == compiled.native_name:
                symbol.name = prefix + name
            elif not symbol.is_declaration:
                symbol.linkage = "internal"  # Already inlined, so linking drops it.
        library.link_in(module)
    # LLVM would end the process on loading a symbol that it cannot find.
    for symbol in library.functions:
        if symbol.is_declaration and not symbol.name.startswith("llvm."):
            raise RuntimeError(f"the kernels depend on {symbol.name}")
    return machine.emit_object(library)
