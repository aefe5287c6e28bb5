"""The CPU that the kernels are compiled for, and the sizes that follow from it."""

import os

import llvmlite.binding as llvm


def _host_features() -> str:
    try:
        return llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every platform.
        return ""


TRIPLE: str = llvm.get_process_triple()
IS_X86 = TRIPLE.startswith("x86_64")
IS_ARM = TRIPLE.startswith(("aarch64", "arm64"))

# Numba's own switches choose another target, and mean here what they mean there.
CPU: str = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
FEATURES = os.environ.get("NUMBA_CPU_FEATURES", "" if CPU == "generic" else _host_features())

_ENABLED = FEATURES.split(",")
LANES = 16 if "+avx512f" in _ENABLED else 8 if "+avx" in _ENABLED else 4
CACHE_LINE = 64

# A matrix product keeps a tile of its result in registers, of which these CPUs have 32 or 16.
TILE_ROWS = 6
TILE_VECTORS = 4 if IS_ARM or LANES == 16 else 2
# It reads its right operand in blocks that stay in the second-level cache.
BLOCK_DEPTH = 256
BLOCK_COLUMNS = 256
WORKSPACE_FLOATS = BLOCK_DEPTH * (BLOCK_COLUMNS + 2 * LANES)


def target_machine() -> llvm.TargetMachine:
    """LLVM's code generator for this CPU, set up for code that is loaded into this process."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(TRIPLE).create_target_machine(
        cpu=CPU, features=FEATURES, opt=3, reloc="static" if IS_X86 else "default", jit=True
    )
