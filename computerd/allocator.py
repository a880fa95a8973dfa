"""Tunes the C allocator, where it is glibc's.

By default it maps and unmaps every large buffer, and each copy of a payload then pays a page fault
for every 4 KiB. Keeping freed memory for reuse makes a large call several times faster.
"""

import ctypes

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -3, -4, -8
REUSED_BYTES = 8 << 20
KEPT_BYTES = 48 << 20

_libc = ctypes.CDLL(None)
_glibc = hasattr(_libc, "malloc_trim")


def keep_freed_memory() -> None:
    if _glibc:
        _libc.mallopt(M_MMAP_THRESHOLD, REUSED_BYTES)
        _libc.mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)


def keep_all_freed_memory() -> None:
    """Until `return_freed_memory`. That can shorten only the main arena, so all threads use that one."""
    if _glibc:
        for parameter, value in (M_MMAP_MAX, 0), (M_TRIM_THRESHOLD, -1), (M_ARENA_MAX, 1):
            _libc.mallopt(parameter, value)


def return_freed_memory() -> None:
    if _glibc:
        _libc.malloc_trim(0)
