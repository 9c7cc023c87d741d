"""By default glibc returns each large array to the kernel, and pays page faults for the next one, in every step."""

import ctypes
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4


def keep_freed_memory(of_any_size: bool) -> None:
    """Of any size for activations; else up to 32 MB, so that what loading a data set took is given back."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_MMAP_THRESHOLD, 32 << 20)
        mallopt(_TRIM_THRESHOLD, 2**31 - 1 if of_any_size else 128 << 20)
        if of_any_size:
            mallopt(_MMAP_MAX, 0)
