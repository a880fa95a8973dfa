"""What carries a connection's bytes: a socket, or buffers that behave like one."""

import asyncio
import fcntl
import socket
import termios
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

Piece = bytes | memoryview
Callback = Callable[[], object]
TURN_BYTES = 1 << 18  # the most that a connection moves in one turn of the loop
SEND_BUFFER = 1 << 21
RESET_CHECK_SECONDS = 0.05


class Wire(ABC):
    """Like a non-blocking socket, it raises BlockingIOError until ready, and reads nothing at its end."""

    lost = False  # the peer went away without reading all that it was sent
    farewell = ""  # why the connection ended, on a wire that can say

    @abstractmethod
    def receive(self, most: int) -> bytes: ...

    @abstractmethod
    def receive_into(self, buffer: memoryview, most: int) -> int: ...

    @abstractmethod
    def send(self, pieces: Iterable[Piece]) -> int: ...

    @abstractmethod
    def when_readable(self, read: Callback | None) -> None:
        """Call `read` in every turn in which there is something to read."""

    @abstractmethod
    def when_writable(self, write: Callback | None) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def undelivered(self) -> bool:
        """Whether the peer is known not to have read all that was sent."""
        return self.lost

    async def wait_closed(self) -> None:  # noqa: B027
        """After `close`, until the wire has let go of all that it held."""


class SocketWire(Wire):
    def __init__(self, sock: socket.socket) -> None:
        self._loop = asyncio.get_running_loop()
        self._sock = sock
        self._fd = sock.fileno()
        self._read: Callback | None = None
        self._reset_check: asyncio.TimerHandle | None = None
        self._needs_reset_check = type(self._loop).__module__.startswith("uvloop")
        sock.setblocking(False)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER)

    def receive(self, most: int) -> bytes:
        return self._sock.recv(most)

    def receive_into(self, buffer: memoryview, most: int) -> int:
        return self._sock.recv_into(buffer, most)

    def send(self, pieces: Iterable[Piece]) -> int:
        return self._sock.sendmsg(pieces, (), socket.MSG_NOSIGNAL)

    def when_readable(self, read: Callback | None) -> None:
        self._read = read
        if read:
            self._loop.add_reader(self._fd, self._on_readable)
        else:
            self._loop.remove_reader(self._fd)

    def when_writable(self, write: Callback | None) -> None:
        if write:
            self._loop.add_writer(self._fd, write)
        else:
            self._loop.remove_writer(self._fd)

    def _on_readable(self) -> None:
        if self._needs_reset_check:
            self._needs_reset_check = False
            self._reset_check = self._loop.call_later(RESET_CHECK_SECONDS, self._check_for_reset)
        if self._read:
            self._read()

    def _check_for_reset(self) -> None:
        """If the peer goes without reading all, uvloop calls the reader once more and forgets the socket."""
        self._needs_reset_check = True
        if self._has_failed() or self.lost:
            self.lost = True
            self._loop.remove_reader(self._fd)
            self.when_readable(self._read)

    def _has_failed(self) -> bool:
        """Asking clears the error."""
        return bool(self._sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))

    def undelivered(self) -> bool:
        if self.lost or self._sock.fileno() < 0:
            return self.lost
        return any(fcntl.ioctl(self._fd, termios.TIOCOUTQ, bytes(4))) or self._has_failed()

    def close(self) -> None:
        if self._reset_check:
            self._reset_check.cancel()
        self.when_readable(None)
        self.when_writable(None)
        self._sock.close()


class BufferedWire(Wire):
    """A subclass fills `_inbox`, and calls `_wake` whenever it may have become readable or writable."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._inbox = bytearray()
        self._ended = False  # nothing more will arrive
        self._read: Callback | None = None
        self._write: Callback | None = None
        self._awake = False

    @abstractmethod
    def _is_writable(self) -> bool: ...

    @abstractmethod
    def _refill(self) -> None:
        """The inbox is about to be read."""

    def _is_readable(self) -> bool:
        return bool(self._inbox) or self._ended

    def receive(self, most: int) -> bytes:
        buffer = memoryview(bytearray(most))
        return bytes(buffer[: self.receive_into(buffer, most)])

    def receive_into(self, buffer: memoryview, most: int) -> int:
        self._refill()
        size = min(most, len(self._inbox))
        if not size and not self._ended:
            raise BlockingIOError
        buffer[:size] = memoryview(self._inbox)[:size]
        del self._inbox[:size]
        return size

    def when_readable(self, read: Callback | None) -> None:
        self._read = read
        self._wake()

    def when_writable(self, write: Callback | None) -> None:
        self._write = write
        self._wake()

    def close(self) -> None:
        self._read = self._write = None
        self._inbox.clear()

    def _wake(self) -> None:
        if not self._awake and (
            (self._read and self._is_readable()) or (self._write and self._is_writable())
        ):
            self._awake = True
            self._loop.call_soon(self._take_turn)

    def _take_turn(self) -> None:
        self._awake = True
        try:
            if self._read and self._is_readable():
                self._read()
            if self._write and self._is_writable():
                self._write()
        finally:
            self._awake = False
        self._wake()


class Pipe(BufferedWire):
    """One end of a connection within the process, which takes no descriptor."""

    _other: "Pipe"

    @classmethod
    def pair(cls) -> tuple["Pipe", "Pipe"]:
        left, right = cls(), cls()
        left._other, right._other = right, left
        return left, right

    def _is_writable(self) -> bool:
        return self._ended or len(self._other._inbox) < TURN_BYTES

    def _refill(self) -> None:
        if len(self._inbox) >= TURN_BYTES and self._other._write:
            self._loop.call_soon(self._other._wake)

    def send(self, pieces: Iterable[Piece]) -> int:
        if self._ended:
            raise BrokenPipeError
        if not self._is_writable():
            raise BlockingIOError
        self._other._inbox += (data := b"".join(pieces))
        self._other._wake()
        return len(data)

    def close(self) -> None:
        super().close()
        self._other.farewell = self.farewell
        self._ended = self._other._ended = True
        self._other._wake()
