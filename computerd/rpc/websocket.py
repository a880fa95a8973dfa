"""Cap'n Proto over a WebSocket, after the handshake. Each of its messages leaves as one binary message.

What arrives is read as a stream, however it was framed.
"""

import asyncio
import contextlib
import logging
import socket
import struct
from collections.abc import Callable, Iterable

from websockets.frames import CloseCode, Opcode
from websockets.protocol import Protocol, Side, State

from computerd.rpc.wire import TURN_BYTES, BufferedWire, Piece

WORKSPACE_HEADER = "Computerd-Workspace"  # in the handshake's answer: the token's own, percent-encoded
PARSED_BYTES = 1 << 14  # at a time, so that a flood of tiny frames cannot hold the loop
CLOSING_SECONDS = 2
SILENT_SECONDS = 60  # then TCP begins to ask whether the peer is still there
MAX_REASON_BYTES = 123
# The library's log quotes frames and headers, and so would show tokens.
NO_LOG = logging.Logger(__name__, logging.CRITICAL + 1)
_DATA = Opcode.BINARY, Opcode.CONT


class WebSocketWire(BufferedWire, asyncio.Protocol):
    def __init__(self, transport: asyncio.Transport, side: Side, max_message_bytes: int) -> None:
        """It takes `transport` over from the protocol that made the handshake."""
        super().__init__()
        self._transport = transport
        self._frames = Protocol(side, max_size=max_message_bytes, logger=NO_LOG)
        self._unparsed = bytearray()
        self._left_of_message = 0  # bytes that the message being sent still lacks
        self._paused = self._congested = False
        self.silent_pings = 0  # that have been sent since anything arrived
        self.on_ping: Callable[[bytes], None] | None = None
        self.closed: asyncio.Future[None] = self._loop.create_future()
        transport.set_protocol(self)

    def data_received(self, data: bytes) -> None:
        if self._ended:
            return
        self._unparsed += data
        self.silent_pings = 0
        if not self._awake:
            self._take_turn()
        if len(self._unparsed) >= TURN_BYTES and not self._paused and not self._transport.is_closing():
            self._paused = True
            self._transport.pause_reading()

    def connection_lost(self, _: Exception | None) -> None:
        if not self.closed.done():
            self.closed.set_result(None)
        self._wake()

    def pause_writing(self) -> None:
        self._congested = True

    def resume_writing(self) -> None:
        self._congested = False
        self._wake()

    def _is_readable(self) -> bool:
        return bool(self._inbox or self._unparsed) or self._ended or self.closed.done()

    def _is_writable(self) -> bool:
        return not self._congested or self.closed.done()

    def _refill(self) -> None:
        frames, unparsed = self._frames, self._unparsed
        while unparsed and not self._inbox and not self._ended:
            frames.receive_data(unparsed[:PARSED_BYTES])
            del unparsed[:PARSED_BYTES]
            events = frames.events_received()
            for frame in events:
                if frame.opcode in _DATA:  # type: ignore[union-attr]
                    self._inbox += frame.data  # type: ignore[union-attr]
                elif frame.opcode is Opcode.TEXT:  # type: ignore[union-attr]
                    frames.fail(CloseCode.UNSUPPORTED_DATA, "messages must be binary")
                    break
                elif frame.opcode is Opcode.PING and self.on_ping:  # type: ignore[union-attr]
                    self.on_ping(bytes(frame.data))  # type: ignore[union-attr]
            if frames.state is not State.OPEN:
                self._ended = True
                self.farewell = frames.close_rcvd.reason if frames.close_rcvd else ""
            self._send_control_frames()
            if events:
                break
        if not unparsed:
            self._ended |= self.closed.done()
            if self._paused and not self._transport.is_closing():
                self._paused = False
                self._transport.resume_reading()

    def _send_control_frames(self) -> None:
        """A peer that pings and never reads gets no pongs, rather than a queue of them."""
        data = b"".join(self._frames.data_to_send())
        if data and (self._ended or not self._congested) and not self._transport.is_closing():
            self._transport.write(data)

    def send(self, pieces: Iterable[Piece]) -> int:
        frames = self._frames
        if frames.state is not State.OPEN or self._transport.is_closing():
            raise BrokenPipeError
        if self._congested:
            raise BlockingIOError
        data, sent = memoryview(b"".join(pieces)), 0
        while size := self._left_of_message or _message_size(data, sent):
            if not (part := data[sent : sent + size]):
                break
            is_last = len(part) == size
            if self._left_of_message:
                frames.send_continuation(part, is_last)
            else:
                frames.send_binary(part, is_last)
            self._left_of_message = size - len(part)
            sent += len(part)
        self._transport.write(b"".join(frames.data_to_send()))
        return sent

    def ping(self, note: bytes = b"") -> None:
        """Keeps a proxy from taking the connection for idle."""
        self.silent_pings += not self._paused
        if self._frames.state is State.OPEN:
            self._frames.send_ping(note)
            self._send_control_frames()

    def close(self) -> None:
        super().close()
        self._unparsed.clear()
        self._ended, self.on_ping = True, None
        if self._frames.state is State.OPEN:
            reason = self.farewell.encode()[:MAX_REASON_BYTES].decode(errors="ignore")
            self._frames.send_close(CloseCode.POLICY_VIOLATION if reason else CloseCode.GOING_AWAY, reason)
            self._send_control_frames()
        if not self.closed.done():
            self._transport.close()
            patience = self._loop.call_later(CLOSING_SECONDS, self._transport.abort)
            self.closed.add_done_callback(lambda _: patience.cancel())

    async def wait_closed(self) -> None:
        await asyncio.shield(self.closed)


def probe_when_silent(transport: asyncio.BaseTransport) -> None:
    """Otherwise a connection whose peer lost its network would last for ever."""
    with contextlib.suppress(OSError):  # it has closed already
        if sock := transport.get_extra_info("socket"):
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            if hasattr(socket, "TCP_KEEPIDLE"):
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, SILENT_SECONDS)


def _message_size(data: memoryview, start: int) -> int:
    """From the table of segments that begins a message, or 0 if that table is not whole."""
    try:
        segments: int = struct.unpack_from("<I", data, start)[0] + 1
        words: int = sum(struct.unpack_from(f"<{segments}I", data, start + 4))
    except struct.error:
        return 0
    return 8 * (segments // 2 + 1 + words)
