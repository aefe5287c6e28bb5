"""How each ATen operation is lowered onto a tape.

A lowering has its operation's name and parameters, takes a `Value` for each tensor, and returns the
results. It serves the operation's in-place form too. Views need none: they are only strides.
"""

# Importing these registers their lowerings.
from rltool.backends.native.operations import (  # noqa: F401
    arithmetic,
    layers,
    movement,
    normalization,
    products,
    reductions,
    windows,
)
from rltool.backends.native.operations.registry import LOWERINGS  # noqa: F401
