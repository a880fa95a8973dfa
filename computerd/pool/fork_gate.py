"""The daemon's end of the sandbox's seccomp listener: a confined process forks only when it was asked to.

On a kernel without Landlock, every open comes here too. The daemon then opens the file itself, if isolates
may read it, and hands over the descriptor; the caller's own path is never trusted after it was checked.
"""

import asyncio
import errno
import fcntl
import os
import select
import struct
from collections import Counter
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from computerd.confinement import NOTIFYING_CALLS, architecture, readable_paths

# Requests and structures of linux/seccomp.h.
RECEIVE, SEND, ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
NOTIFICATION = struct.Struct("QI4xi12x6Q")  # id, pid, call number, arguments
RESPONSE = struct.Struct("QqiI")  # id, result, negated errno, flags
DESCRIPTOR = struct.Struct("QI3I")  # id, flags, ours, theirs, their flags
FLAG_CONTINUE = 1
PATH_MAX = 4096


class ForkGate:
    """Owns `listener`. With None, which means that the layer is off, it does nothing."""

    def __init__(self, listener: int | None) -> None:
        self._listener = listener
        self._permitted: Counter[int] = Counter()
        if listener is not None:
            column = architecture()
            assert column is not None
            self._calls = {numbers[column]: name for name, numbers in NOTIFYING_CALLS.items()}
            self._poll = select.poll()
            self._poll.register(listener, select.POLLIN)
            self._loop = asyncio.get_running_loop()
            os.set_inheritable(listener, False)
            self._loop.add_reader(listener, self._answer, listener)

    def permit(self, pid: int) -> None:
        """Let that process fork once more."""
        if self._listener is not None:
            self._permitted[pid] += 1

    def revoke(self, pid: int) -> None:
        """Withdraw its unused permits. Call it before reaping the process, whose id may then be reused."""
        del self._permitted[pid]

    def close(self) -> None:
        """From now on every fork fails."""
        listener, self._listener = self._listener, None
        if listener is not None:
            self._loop.remove_reader(listener)
            os.close(listener)
        self._permitted.clear()

    def _answer(self, listener: int) -> None:
        # RECEIVE ignores O_NONBLOCK, and the loop also calls this when the last confined process has gone.
        events = sum(flags for _, flags in self._poll.poll(0))
        if events & select.POLLIN:
            with suppress(FileNotFoundError, InterruptedError):  # The caller was killed, or will ask again.
                self._answer_next(listener)
        elif events & select.POLLHUP:
            self.close()

    def _answer_next(self, listener: int) -> None:
        notification = bytearray(NOTIFICATION.size)
        fcntl.ioctl(listener, RECEIVE, notification)
        request, pid, number, *arguments = NOTIFICATION.unpack(notification)
        call = self._calls[number]
        if call != "clone":
            result, error = self._open_for(listener, request, pid, arguments[0 if call == "open" else 1])
            fcntl.ioctl(listener, SEND, RESPONSE.pack(request, result, -error, 0))
        elif self._permitted[pid]:
            fcntl.ioctl(listener, SEND, RESPONSE.pack(request, 0, 0, FLAG_CONTINUE))
            self._permitted[pid] -= 1
        else:
            fcntl.ioctl(listener, SEND, RESPONSE.pack(request, 0, -errno.EPERM, 0))

    def _open_for(self, listener: int, request: int, pid: int, path_address: int) -> tuple[int, int]:
        """Return the caller's new descriptor, or an errno."""
        try:
            ours = self._open_readable(_read_path(pid, path_address))
            try:
                handing_over = bytearray(DESCRIPTOR.pack(request, 0, ours, 0, os.O_CLOEXEC))
                return fcntl.ioctl(listener, ADD_DESCRIPTOR, handing_over), 0
            finally:
                os.close(ours)
        except OSError as error:
            return 0, error.errno or errno.EACCES
        except OverflowError:
            return 0, errno.EFAULT

    def _open_readable(self, path: str) -> int:
        if not os.path.isabs(path):
            raise PermissionError(errno.EACCES, "only absolute paths are served")
        # O_PATH resolves the path without opening anything. What it found is both checked and reopened.
        found = os.open(path, os.O_PATH)
        try:
            link = f"/proc/self/fd/{found}"
            resolved = Path(os.readlink(link))
            if not any(resolved.is_relative_to(root) for root in self._readable):
                raise PermissionError(errno.EACCES, "isolates may not read this")
            return os.open(link, os.O_RDONLY | os.O_NONBLOCK)
        finally:
            os.close(found)

    @cached_property
    def _readable(self) -> list[Path]:
        return readable_paths()


def _read_path(pid: int, address: int) -> str:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.fsdecode(os.pread(memory.fileno(), PATH_MAX, address).partition(b"\0")[0])
