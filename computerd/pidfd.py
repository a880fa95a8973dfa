"""Process descriptors. Portable builds of Python, such as conda's, leave out the wrappers in `os`."""

import ctypes
import os
import signal

SEND_SIGNAL, OPEN = 424, 434  # the same on every architecture
P_PIDFD = 3

_syscall = ctypes.CDLL(None, use_errno=True).syscall
_syscall.argtypes = [ctypes.c_long] * 5


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def open(pid: int) -> int:
    """Readable once the process has exited."""
    return _checked(_syscall(OPEN, pid, 0, 0, 0))


def kill(descriptor: int) -> None:
    _checked(_syscall(SEND_SIGNAL, descriptor, signal.SIGKILL, 0, 0))


def reap(descriptor: int) -> None:
    os.waitid(P_PIDFD, descriptor, os.WEXITED)
