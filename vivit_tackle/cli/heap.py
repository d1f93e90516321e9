"""Keeps freed memory in the process, so that the next step need not get it from the system again."""

import ctypes
import platform

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Call it before any thread starts. It changes the whole process, so it is for a command, and not for a library.

    On a CPU, XLA allocates a step's working memory afresh each time. glibc maps so large a block anew, and faulting
    its pages in takes an eighth of a `small` step. Only the main arena can hold such a block, so all threads use that.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, 2**30)):
            ctypes.CDLL(None).mallopt(option, value)
