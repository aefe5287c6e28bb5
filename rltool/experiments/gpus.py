"""Which GPU each of the processes that train side by side gets."""

import os
import re

_VISIBLE = "CUDA_VISIBLE_DEVICES"


def gpus_in_turn(processes: int, settings: object) -> list[str | None]:
    """A GPU for each process, or None for each where they should see what this process sees.

    That is so if any of the runs' `settings` says `cuda:N`, which hiding GPUs would renumber.
    """
    import torch  # which a launcher's start should not wait for

    count = torch.cuda.device_count()
    if min(count, processes) < 2 or re.search(r"(?i)\bcuda:\d", repr(settings)):
        return [None] * processes
    names = os.environ[_VISIBLE].split(",") if _VISIBLE in os.environ else range(count)
    return [str(names[place % count]).strip() for place in range(processes)]


def keep_to_gpu(name: str | None) -> None:
    """Hides the others from torch and from simulators alike, unless CUDA has started already."""
    if name is not None:
        os.environ[_VISIBLE] = name
