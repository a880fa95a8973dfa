"""A socket transport shaped for pycapnp.

pycapnp writes each piece of a message by itself, and pauses and resumes reading around every read.
On asyncio's transports each of those is a system call. This one sends a turn's writes together and
keeps the socket registered, which halves the cost of a round trip.
"""

import asyncio
import fcntl
import socket
import termios
from collections import deque
from collections.abc import Callable
from itertools import islice

READ_SIZE = 1 << 16
SEND_BUFFER = 1 << 21
PIECES_PER_SEND = 256


class Transport:
    def __init__(
        self,
        sock: socket.socket,
        protocol: asyncio.BufferedProtocol,
        on_close: Callable[[], None],
        max_unsent: int | None,
    ) -> None:
        """Beyond `max_unsent` bytes, a peer that does not read is no longer read from."""
        self._loop = asyncio.get_running_loop()
        self._sock = sock
        self._fd = sock.fileno()
        self._protocol = protocol
        self._on_close = on_close
        self._max_unsent = max_unsent
        self._unread = b""
        self._unsent: deque[bytes | memoryview] = deque()
        self._unsent_bytes = 0
        self.written = 0  # pieces, while it was open
        self._wanted = self._closed = self._blocked = False
        self._throttled = self._backlogged = False
        self._lost = False  # the peer went away without reading all that it was sent
        sock.setblocking(False)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER)
        self._loop.add_reader(self._fd, self._read)

    def pause_reading(self) -> None:
        self._wanted = False

    def resume_reading(self) -> None:
        self._wanted = True
        if self._unread:
            self._deliver()
        if self._backlogged and not self._unread:
            self._backlogged = False
            self._watch()

    def _watch(self) -> None:
        if self._closed:
            return
        if self._throttled or self._backlogged:
            self._loop.remove_reader(self._fd)
        else:
            self._loop.add_reader(self._fd, self._read)

    def _read(self) -> None:
        if self._unread:
            self._backlogged = True
            self._watch()
            return
        try:
            if self._wanted:
                size = self._sock.recv_into(self._protocol.get_buffer(-1))
                if size:
                    self._protocol.buffer_updated(size)
            else:
                self._unread = self._sock.recv(READ_SIZE)
                size = len(self._unread)
        except BlockingIOError:
            return
        except OSError:
            self._lost = True
            size = 0
        if not size:
            self.abort()

    def _deliver(self) -> None:
        while self._wanted and self._unread:
            buffer = memoryview(self._protocol.get_buffer(-1))
            size = min(len(buffer), len(self._unread))
            buffer[:size] = self._unread[:size]
            self._unread = self._unread[size:]
            self._protocol.buffer_updated(size)

    def write(self, data: bytes) -> None:
        if not self._unsent:
            self._loop.call_soon(self._flush)
        self._unsent.append(data)
        self._unsent_bytes += len(data)
        self.written += not self._closed
        if self._blocked and not self._closed:  # no flush will come until the peer reads
            self._wait_for_room()

    def _flush(self) -> None:
        unsent = self._unsent
        try:
            while unsent:
                sent = self._sock.sendmsg(islice(unsent, PIECES_PER_SEND), (), socket.MSG_NOSIGNAL)
                self._unsent_bytes -= sent
                if not self._unsent_bytes:
                    unsent.clear()
                    break
                while sent >= len(unsent[0]):
                    sent -= len(unsent.popleft())
                unsent[0] = memoryview(unsent[0])[sent:]
        except BlockingIOError:
            pass
        except OSError:
            self._lost = True
            unsent.clear()  # the peer is gone; reading finds that out after its last words
            self._unsent_bytes = 0
        if (unsent or self._blocked) and not self._closed:
            self._wait_for_room()

    def _wait_for_room(self) -> None:
        self._blocked = bool(self._unsent)
        if self._blocked:
            self._loop.add_writer(self._fd, self._flush)
        else:
            self._loop.remove_writer(self._fd)
        throttled = self._max_unsent is not None and self._unsent_bytes > self._max_unsent
        if throttled != self._throttled:
            self._throttled = throttled
            self._watch()

    @property
    def sending(self) -> bool:
        return bool(self._unsent)

    def is_closing(self) -> bool:
        return self._closed

    def can_write_eof(self) -> bool:
        return False

    def close(self) -> None:
        """Send what the socket takes now, then close."""
        if not self._closed:
            self._flush()
            self.abort()

    def undelivered(self) -> bool:
        """Whether the peer has left unread some of what it was sent."""
        if self._closed or self._lost or self._unsent:
            return self._lost or bool(self._unsent)
        queued = any(fcntl.ioctl(self._fd, termios.TIOCOUTQ, bytes(4)))
        return queued or bool(self._sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))

    def abort(self) -> None:
        """Close without sending, as a forked child must."""
        if self._closed:
            return
        self._closed = True
        self._lost |= bool(self._unsent)
        self._unsent.clear()
        self._unsent_bytes = 0
        self._loop.remove_reader(self._fd)
        self._loop.remove_writer(self._fd)
        self._sock.close()
        self._protocol.connection_lost(None)
        self._on_close()
        del self._protocol, self._on_close  # no cycle is left for a collector on another thread
