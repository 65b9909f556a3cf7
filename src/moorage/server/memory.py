"""Keeps an idle server small."""

import ctypes
import gc
from contextlib import suppress

_M_ARENA_MAX = -8
_M_MMAP_THRESHOLD = -3
_M_TRIM_THRESHOLD = -1


def share_one_heap() -> None:
    """Call it before any thread starts.

    glibc gives each thread a heap that keeps what it once held, which buys Python nothing: its threads
    take turns anyway. Fixed thresholds make large blocks go back to the system when they are freed, and
    are high enough that a page of clusters reuses the memory of the last.
    """
    with suppress(AttributeError):  # Another C library.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_ARENA_MAX, 1)
        libc.mallopt(_M_MMAP_THRESHOLD, 512 * 1024)
        libc.mallopt(_M_TRIM_THRESHOLD, 2 * 1024 * 1024)


def settle() -> None:
    """All that was imported stays for good, so later collections need not walk it."""
    give_back()
    gc.freeze()
    gc.set_threshold(10_000)  # Or one page of clusters would start several collections.


def give_back() -> None:
    """Starting up leaves cycles and holes behind, and so do an operation's connections and watches."""
    gc.collect()
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
