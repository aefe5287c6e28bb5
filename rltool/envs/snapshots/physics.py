"""MuJoCo's structs are loaded in place, because renderers and views of arrays point to them."""

import pickle
import sys
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np


def physics_of(layers: list[Any]) -> Iterator[Any]:
    """Each MjModel and MjData that the layers hold, and each Physics of dm_control."""
    if (mujoco := sys.modules.get("mujoco")) is None:
        return
    engine = sys.modules.get("dm_control.mujoco.engine")
    for value in (value for layer in layers for value in vars(layer).values()):
        if isinstance(value, mujoco.MjModel | mujoco.MjData):
            yield value
        elif engine and isinstance(value, engine.Physics):
            yield from (value, value.model.ptr, value.data.ptr)


def physical_state(part: Any) -> Any:
    mujoco = sys.modules["mujoco"]
    if isinstance(part, mujoco.MjData):
        return zlib.compress(pickle.dumps(part), 1)  # its pickle drags the textures along
    if not isinstance(part, mujoco.MjModel):
        return None
    # Envs move targets and vary masses in the model. Its meshes and textures are large, and stay.
    return [
        {name: value for name, value in _numbers_of(struct) if not name.startswith(_ASSETS)}
        for struct in (part, part.opt)
    ]


_ASSETS = ("_", "tex_", "mesh_", "skin_")


def _numbers_of(struct: Any) -> Iterator[tuple[str, Any]]:
    for name in dir(struct):
        value = getattr(struct, name)
        if isinstance(value, float) or (isinstance(value, np.ndarray) and value.flags.writeable):
            yield name, value


def set_physical_state(part: Any, state: Any) -> None:
    if isinstance(state, bytes):
        sys.modules["mujoco"].mj_copyData(part, part.model, pickle.loads(zlib.decompress(state)))
    elif state is not None:
        for struct, numbers in zip((part, part.opt), state, strict=True):
            for name, value in numbers.items():
                if not np.array_equal(getattr(struct, name), value):
                    setattr(struct, name, value)


def model_numbers(part: Any) -> Any:
    """What the model file has settled, of an MjModel or a Physics. Of anything else, None."""
    mujoco, engine = sys.modules.get("mujoco"), sys.modules.get("dm_control.mujoco.engine")
    if engine and isinstance(part, engine.Physics):
        part = part.model.ptr
    return physical_state(part) if mujoco and isinstance(part, mujoco.MjModel) else None
