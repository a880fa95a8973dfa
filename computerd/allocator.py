"""Tunes the C allocator, where it is glibc's.

By default it maps and unmaps every large buffer, and each copy of a payload then pays a page fault
for every 4 KiB. Keeping freed memory for reuse makes a large call several times faster.
"""

import ctypes

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
REUSED_BYTES = 8 << 20
KEPT_BYTES = 48 << 20

_libc = ctypes.PyDLL(None)
_glibc = hasattr(_libc, "malloc_trim")


def keep_freed_memory() -> None:
    if _glibc:
        _libc.mallopt(M_MMAP_THRESHOLD, REUSED_BYTES)
        _libc.mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)


def return_freed_memory() -> None:
    if _glibc:
        _libc.malloc_trim(0)
