"""Settings of the whole process, which are the command's to make and not the library's."""

import ctypes
import os
import platform
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for them


def tune_process() -> None:
    is_tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc" and not is_tuned:
        # A minibatch of images would go back to the system after each step, and fault in anew.
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_TRIM_THRESHOLD, 2**28)
