"""A connection between two processes, and the loop of pycapnp's that all connections need."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Callable
from typing import Any

import capnp

from computerd.rpc.calling import Capability
from computerd.rpc.loading import interface_named
from computerd.rpc.serving import Server
from computerd.rpc.transport import Transport
from computerd.rpc.wire import SocketWire, Wire

_loop_users: dict[asyncio.AbstractEventLoop, tuple[int, Any]] = {}


@contextlib.asynccontextmanager
async def running() -> AsyncIterator[None]:
    """Keep the KJ loop running. Users on one asyncio loop share it, and may leave in any order."""
    loop = asyncio.get_running_loop()
    users, kj_loop = _loop_users.get(loop, (0, None))
    if not users and not hasattr(loop, "_kj_loop"):  # else the host program runs its own
        kj_loop = capnp.kj_loop()
        await kj_loop.__aenter__()
    _loop_users[loop] = users + 1, kj_loop
    try:
        yield
    finally:
        users, kj_loop = _loop_users.pop(loop)
        if users > 1:
            _loop_users[loop] = users - 1, kj_loop
        elif kj_loop is not None:
            await kj_loop.__aexit__(None, None, None)


class Connection:
    """One socket or other wire. It serves `bootstrap` if given; else `remote` gives the other end's."""

    def __init__(
        self,
        wire: socket.socket | Wire,
        *,
        max_message_bytes: int,
        bootstrap: Server | None = None,
        on_close: Callable[[], None] = lambda: None,
        max_backlog: int | None = None,
    ) -> None:
        streams: list[Any] = []
        # The public constructors insist on one of asyncio's own transports.
        protocol = capnp.AsyncIoStream._connect(streams.append)
        wire = wire if isinstance(wire, Wire) else SocketWire(wire)
        self.transport = Transport(wire, protocol, on_close, max_backlog)
        protocol.connection_made(self.transport)
        options = {"traversal_limit_in_words": max_message_bytes // 8}
        if bootstrap is None:
            self._system = capnp.TwoPartyClient(streams.pop(), **options)
        else:
            self._system = capnp.TwoPartyServer(streams.pop(), bootstrap=bootstrap, **options)
        # After a protocol error pycapnp stops reading, but leaves the socket open.
        self._ended = asyncio.ensure_future(self._system.on_disconnect())
        self._ended.add_done_callback(self._on_end)

    def _on_end(self, ended: "asyncio.Future[None]") -> None:
        if not ended.cancelled():
            ended.exception()
            self.close()

    def remote(self, interface: str) -> Capability:
        return self._system.bootstrap().cast_as(interface_named(interface))

    @property
    def closed(self) -> bool:
        return self.transport.is_closing()

    def close(self) -> None:
        self.transport.close()
        if self._system is not None:
            system, self._system = self._system, None
            self._ended.kjpromise.cancel()
            self._ended.cancel()
            system.close()
