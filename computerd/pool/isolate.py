"""The daemon's handle on one isolate process."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Callable
from typing import Any

from computerd import pidfd, rpc
from computerd.pool.fork_gate import ForkGate
from computerd.pool.transcript import Transcript
from computerd.protocol import control, records
from computerd.protocol.records import CellError
from computerd.rpc.polling import PollingWire

MAX_FRAME_BYTES = control.MAX_DISPLAY_BYTES + control.MAX_RENDERED_BYTES
SLOW_ANSWERS = 8  # a new fork is slow at first, and polling for it would only take its processor
READ_BYTES = 1 << 14
MAX_READS = 128  # more than the socket holds, so only an isolate that never stops writing is cut short
CRASHED = CellError("crashed", f"The isolate died. {records.HEAP_IS_UNTOUCHED}")
GARBAGE = CellError("crashed", "The isolate sent something that makes no sense, and was stopped.")


class IsolateGone(Exception):
    def __init__(self, error: CellError, *, unread: bool = False) -> None:
        self.error = error
        self.unread = unread  # the isolate was dead before the request reached it


class Isolate:
    """Owns one child of the daemon, and kills and reaps it through its pidfd."""

    def __init__(
        self, pid: int, descriptor: int, sock: socket.socket, gate: ForkGate, on_exit: Callable[[], object]
    ) -> None:
        self.pid = pid
        self.gate = gate
        self.control = sock
        self.transcript: Transcript | None = None
        self.last_words: CellError | None = None
        self.alive = True
        self.remote: rpc.Capability = None
        self._pidfd = descriptor
        self._on_exit = on_exit
        self._connection: rpc.Connection | None = None
        self._unread = False
        self._unparsed = bytearray()
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(descriptor, self._reap)
        self._loop.add_reader(sock.fileno(), self.read_output)

    def connect(self, sock: socket.socket, max_message_bytes: int) -> None:
        wire = PollingWire(sock, skip=SLOW_ANSWERS)
        self._connection = rpc.Connection(
            wire, max_message_bytes=max_message_bytes, max_backlog=max_message_bytes
        )
        self.remote = self._connection.remote("isolate.Isolate")

    def order(self, order: bytes, descriptors: list[int]) -> None:
        """Send one of the orders in protocol/control.py. Raises OSError."""
        socket.send_fds(self.control, [order], descriptors)

    async def ask(self, method: str, result: str, **params: Any) -> Any:
        """Call the isolate, and return one field of its answer. Raises IsolateGone."""
        if not self.alive:
            raise IsolateGone(self.last_words or CRASHED, unread=self.last_words is None)
        assert self._connection
        transport = self._connection.transport
        written = transport.written
        try:
            answer = getattr(await rpc.send(self.remote, method, params), result)
        except rpc.RpcError:
            self.kill()
            unread = self.last_words is None and (self._unread or transport.written == written)
            raise IsolateGone(self.last_words or CRASHED, unread=unread) from None
        if self.last_words:  # stopped just as it finished
            raise IsolateGone(self.last_words)
        return answer

    def kill(self, why: CellError | None = None) -> None:
        """The first reason given, by us or by the isolate, is the one that `ask` reports."""
        if not self.alive:
            self.last_words = self.last_words or why
            return
        self.alive = False
        with contextlib.suppress(ProcessLookupError):
            pidfd.kill(self._pidfd)
        self.read_output()
        self.last_words = self.last_words or why
        self._loop.remove_reader(self.control.fileno())
        self.control.close()
        if self._connection:
            self._unread = self._connection.transport.undelivered()
            self._connection.transport.abort()
            self._loop.call_soon(self._disconnect)  # after pycapnp has failed the pending calls

    def _disconnect(self) -> None:
        assert self._connection
        self.remote = None
        self._connection.close()

    def _reap(self) -> None:
        self.kill()
        self.gate.revoke(self.pid)
        self._loop.remove_reader(self._pidfd)
        with contextlib.suppress(ChildProcessError):
            pidfd.reap(self._pidfd)
        os.close(self._pidfd)
        self._on_exit()

    def read_output(self, *, everything: bool = False) -> None:
        """Read once from the control socket, or all that it holds if the isolate is dead."""
        for _ in range(MAX_READS if self.control.fileno() >= 0 else 0):
            try:
                data = self.control.recv(READ_BYTES)
            except BlockingIOError:
                break
            except OSError:
                data = b""
            try:
                self._parse(data)
            except (ValueError, RecursionError):
                self._unparsed.clear()
                self.last_words = self.last_words or GARBAGE
                data = b""
            if not data:
                self.kill()
            if not data or (self.alive and not everything):
                break

    def _parse(self, data: bytes) -> None:
        unparsed, at = self._unparsed, 0
        unparsed += data
        while len(unparsed) - at >= control.HEADER.size:
            kind, size = control.HEADER.unpack_from(unparsed, at)
            if size > MAX_FRAME_BYTES:
                raise ValueError("the frame is too long")
            start = at + control.HEADER.size
            if len(unparsed) < start + size:
                break
            at = start + size
            self._on_frame(kind, unparsed[start:at])
        del unparsed[:at]

    def _on_frame(self, kind: int, payload: bytearray) -> None:
        if kind == control.ABORT:
            self.last_words = self.last_words or records.decode(payload, type=CellError)
        elif self.transcript is None:
            raise ValueError("output outside an execution")
        else:
            self.transcript.add(kind, payload)


def kill_once_forked(forking: "asyncio.Future[Isolate]") -> None:
    """The done callback for a fork that nobody wants any longer."""
    if not forking.cancelled() and not forking.exception():
        forking.result().kill()
