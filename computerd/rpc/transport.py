"""A transport shaped for pycapnp.

pycapnp writes each piece of a message by itself, and pauses and resumes reading around every read.
On asyncio's transports each of those is a system call. This one sends a turn's writes together and
keeps the socket registered, which halves the cost of a round trip.

One turn of the loop moves only so much, so that no connection holds up the others.
"""

import asyncio
import struct
import time
from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice

from computerd.rpc.wire import TURN_BYTES, Wire

CREDENTIALS = struct.Struct("iII")  # the kernel's word on who is at a socket's other end: pid, uid, gid
FIRST_READ_BYTES = 1 << 12  # all the messages in it are handled in one turn
PIECES_PER_SEND = 256


class Transport:
    def __init__(
        self,
        wire: Wire,
        protocol: asyncio.BufferedProtocol,
        on_close: Callable[[], None],
        max_backlog: int | None,
    ) -> None:
        """The peer is not read from while it has more than `max_backlog` bytes unsent or owed to it."""
        self._loop = asyncio.get_running_loop()
        self.wire = wire
        self._protocol = protocol
        self._on_close = on_close
        self._max_backlog = max_backlog or float("inf")
        self._read_bytes = FIRST_READ_BYTES
        self._unread = b""
        self._unsent: deque[bytes | memoryview] = deque()
        self._unsent_bytes = self.owed_bytes = 0
        self.clogged_since = 0.0  # when the unsent bytes passed `max_backlog`, or 0 if they are within it
        self.written = 0  # how many pieces were written before it closed
        self.watchers: set[asyncio.Event] = set()  # set whenever less is unsent or owed
        self._feeders: set[Transport] = set()
        self._fed: Transport | None = None
        self._closed = False
        self._wanted = False  # pycapnp has a buffer ready for more
        self._blocked = False  # the wire takes no more for now
        self._throttled = False  # the peer is owed too much, so it is not read from
        self._backlogged = False  # pycapnp has yet to take `_unread`
        wire.when_readable(self._read)

    def pause_reading(self) -> None:
        self._wanted = False

    def resume_reading(self) -> None:
        self._wanted = True
        if self._unread:
            self._deliver()
        if self._backlogged and not self._unread:
            self._backlogged = False
            self._watch()

    def feed(self, other: "Transport") -> None:
        """For a relay: stop reading here whenever `other`, which passes the messages on, is clogged."""
        self._fed = other
        other._feeders.add(self)
        self._watch()

    def _watch(self) -> None:
        if not self._closed:
            is_held = self._throttled or self._backlogged or (self._fed and self._fed.clogged_since)
            self.wire.when_readable(None if is_held else self._read)

    def _set_clogged(self, clogged: bool) -> None:
        if clogged != bool(self.clogged_since):
            self.clogged_since = time.monotonic() if clogged else 0
            for feeder in self._feeders:
                feeder._watch()

    def _read(self) -> None:
        if self._unread:
            self._backlogged = True
            self._watch()
            return
        try:
            if self._wanted:
                size = self._read_wanted()
            else:
                self._unread = self.wire.receive(FIRST_READ_BYTES)
                size = len(self._unread)
        except BlockingIOError:
            return
        except OSError:
            self.wire.lost = True
            size = 0
        if not size:
            self.abort()

    def _read_wanted(self) -> int:
        """Read into pycapnp's buffer. While it asks for more of one long message, each read is larger."""
        while True:
            buffer, most = self._protocol.get_buffer(-1), self._read_bytes
            if size := self.wire.receive_into(buffer, min(len(buffer), most)):  # type: ignore[arg-type]
                self._protocol.buffer_updated(size)
            if not self._wanted:
                self._read_bytes = FIRST_READ_BYTES
                return size
            self._read_bytes = min(8 * most, TURN_BYTES)
            if size < most or most == TURN_BYTES:
                return size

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
        if self._blocked:  # no flush will come until the peer reads
            self._throttle()

    def _flush(self) -> bool:
        """Whether it sent anything."""
        unsent, sent = self._unsent, 0
        try:
            if unsent:
                pieces = islice(unsent, PIECES_PER_SEND)
                sent = self.wire.send(pieces if self._unsent_bytes <= TURN_BYTES else _turns_worth(pieces))
                self._drop_sent(sent)
        except BlockingIOError:
            pass
        except OSError:
            self.wire.lost = True  # reading finds that out too, after the peer's last words
            self._drop_sent(self._unsent_bytes)
        if (unsent or self._blocked or self._throttled) and not self._closed:
            self._wait_for_room()
        self._tell_watchers()
        return sent > 0

    def _tell_watchers(self) -> None:
        for watcher in self.watchers:
            watcher.set()

    def _wait_for_room(self) -> None:
        if self._blocked != bool(self._unsent):
            self._blocked = bool(self._unsent)
            self.wire.when_writable(self._flush if self._blocked else None)
        self._throttle()

    def _drop_sent(self, sent: int) -> None:
        unsent = self._unsent
        self._unsent_bytes -= sent
        if not self._unsent_bytes:
            unsent.clear()
            return
        while sent >= len(unsent[0]):
            sent -= len(unsent.popleft())
        unsent[0] = memoryview(unsent[0])[sent:]

    def owe(self, size: int) -> None:
        """Count an answer that is being made as if it were waiting to be sent. Negative once it is made."""
        self.owed_bytes += size
        self._throttle()
        self._tell_watchers()

    def _throttle(self) -> None:
        throttled = self._unsent_bytes + self.owed_bytes > self._max_backlog
        if throttled or self._throttled:
            self._set_clogged(self._unsent_bytes > self._max_backlog and not self._closed)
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
        """Send what the wire takes now, then close."""
        if not self._closed:
            while self._flush():
                pass
            self.abort()

    def undelivered(self) -> bool:
        """Whether the peer has left unread some of what it was sent."""
        return bool(self._unsent) or self.wire.undelivered()

    def abort(self) -> None:
        """Close without sending, as a forked child must."""
        if self._closed:
            return
        self._closed = True
        self.wire.lost |= bool(self._unsent)
        self._unsent.clear()
        self._unsent_bytes = 0
        self._set_clogged(False)
        if self._fed:
            self._fed._feeders.discard(self)
        self.wire.close()
        self._protocol.connection_lost(None)
        self._on_close()
        self._tell_watchers()
        del self._protocol, self._on_close  # no cycle is left for a collector on another thread


def _turns_worth(pieces: Iterable[bytes | memoryview]) -> list[memoryview]:
    first, room = [], TURN_BYTES
    for piece in pieces:
        first.append(memoryview(piece)[:room])
        if (room := room - len(piece)) <= 0:
            break
    return first
