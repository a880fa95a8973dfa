"""Learns whether a command made a hard link.

A write through a link changes a file in another directory, and inotify does not tell that directory. So
after a command that made a link, every file has to be looked at.
"""

import asyncio
import contextlib
import fcntl
import functools
import os
import re
import struct
from collections.abc import Iterator

from computerd import bpf, confinement
from computerd.readiness import has_hung_up, is_readable

_CALLS = {"link": (86, None), "linkat": (265, 37)}
_OLDEST_KERNEL = 5, 5  # before it, a listener cannot let a call go ahead
# Requests and structures of linux/seccomp.h.
_RECEIVE, _SEND, _NOTIFICATION_BYTES, _ID_BYTES = 0xC0502100, 0xC0182101, 80, 8
_GO_AHEAD = struct.pack("qiI", 0, 0, 1)


@functools.cache
def seccomp_filter() -> bytes:
    """It reports each link to a listener. Empty if this kernel has no such listeners."""
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < _OLDEST_KERNEL:
        return b""
    rules = [bpf.Rule(call, action=bpf.NOTIFY) for call in _CALLS]
    return bpf.encode(bpf.assemble(rules, _CALLS, confinement.architecture() or 0, bpf.ALLOW))


class LinkWatch:
    def __init__(self) -> None:
        self.may_have_links = True  # unless a listener was there, and heard of none

    @contextlib.contextmanager
    def listening(self, listener: int | None) -> Iterator[None]:
        if listener is None:
            yield
            return
        loop, self.may_have_links = asyncio.get_running_loop(), False
        loop.add_reader(listener, self._let_link_be_made, listener)
        try:
            yield
        finally:
            loop.remove_reader(listener)

    def _let_link_be_made(self, listener: int) -> None:
        if has_hung_up(listener):
            asyncio.get_running_loop().remove_reader(listener)
        elif is_readable(listener):  # receiving would block if the call has been interrupted since
            self.may_have_links = True
            with contextlib.suppress(FileNotFoundError, InterruptedError):  # its caller was killed
                notification = bytearray(_NOTIFICATION_BYTES)
                fcntl.ioctl(listener, _RECEIVE, notification)
                fcntl.ioctl(listener, _SEND, bytes(notification[:_ID_BYTES]) + _GO_AHEAD)
