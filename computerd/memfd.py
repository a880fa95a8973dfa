"""Files in memory. Portable builds of Python, such as conda's, leave out the wrapper and its constants."""

import ctypes
import fcntl
import os

CLOSE_ON_EXEC, ALLOW_SEALING = 1, 2
ADD_SEALS, SEAL_GROW, SEAL_WRITE = 1033, 4, 8

_create = ctypes.CDLL(None, use_errno=True).memfd_create


def create() -> int:
    descriptor: int = _create(b"computerd", CLOSE_ON_EXEC | ALLOW_SEALING)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def holding(data: bytes) -> int:
    """One that nobody can change."""
    descriptor = create()
    os.pwrite(descriptor, data, 0)
    fcntl.fcntl(descriptor, ADD_SEALS, SEAL_GROW | SEAL_WRITE)
    return descriptor
