"""A command's only way out: an HTTP proxy to the origins that `fetch` may reach, under the same rules.

The proxy listens inside the command's own network, where `localhost` is the command's. So a granted origin
on the host's loopback gets a listener there too, at the same port.
"""

import asyncio
import contextlib
import socket
from collections.abc import Callable, Sequence
from ipaddress import ip_address
from typing import Any

import h11

from computerd.calls.container.layout import PROXY
from computerd.calls.egress import Allowlist, Origin
from computerd.readiness import readable
from computerd.tasks import Tasks

MAX_CONNECTIONS = 64  # of one command. More wait their turn
MAX_FORWARDED_PORTS = 64
MAX_NAMED_REFUSALS = 5
CONNECT_SECONDS = 30
READ_BYTES = 1 << 16
_FOR_THE_PROXY = {b"host", b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization"}
Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class _Refused(Exception):
    def __init__(self, status: int, why: str) -> None:
        self.status = status
        self.why = why


class Proxy:
    def __init__(self, egress: Callable[[], Sequence[str]]) -> None:
        """`egress` is asked for each connection."""
        self._egress = egress
        local = (each for each in map(Origin.of, egress()) if each.host in ("localhost", "127.0.0.1"))
        by_port = {each.port: each for each in local if each.port != PROXY[1]}
        self._forwarded = list(by_port.values())[:MAX_FORWARDED_PORTS]
        self.addresses = [PROXY, *((PROXY[0], each.port) for each in self._forwarded)]
        self.refusals: list[str] = []
        self._places = asyncio.Semaphore(MAX_CONNECTIONS)
        self._tasks = Tasks()
        self._connected: dict[asyncio.Task[Any] | None, Origin] = {}  # by the task that serves each

    def start(self, listeners: list[int]) -> None:
        """They listen at `addresses`."""
        for listener, origin in zip(listeners, (None, *self._forwarded), strict=True):
            self._tasks.spawn(self._accept(listener, origin))

    def drop_withdrawn(self) -> None:
        """End the connections to origins that are no longer granted."""
        if self._connected:
            allowlist = Allowlist(self._egress())
            for task, origin in self._connected.items():
                if task and not allowlist.allows_origin(origin):
                    task.cancel()

    async def close(self) -> None:
        self._tasks.cancel()
        await self._tasks.wait()

    async def _accept(self, descriptor: int, origin: Origin | None) -> None:
        await readable(descriptor)
        with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as listener:
            listener.setblocking(False)
            while True:
                await readable(descriptor)
                async with self._places:  # only waits for one to be free
                    with contextlib.suppress(OSError):
                        self._tasks.spawn(self._serve(listener.accept()[0], origin))
                await asyncio.sleep(0)

    async def _serve(self, connection: socket.socket, origin: Origin | None) -> None:
        with contextlib.ExitStack() as opened, contextlib.suppress(OSError):
            opened.callback(self._connected.pop, asyncio.current_task(), None)
            async with self._places:
                client = await asyncio.open_connection(sock=connection)
                opened.callback(client[1].transport.abort)
                try:
                    server = await (self._connect(origin) if origin else self._follow_request(client))
                except _Refused as refusal:
                    client[1].write(_response(refusal.status, f"computerd: {refusal.why}\n"))
                else:
                    opened.callback(server[1].transport.abort)
                    await asyncio.gather(_copy(client, server), _copy(server, client))
                    await _finish(server)
                await _finish(client)

    async def _follow_request(self, client: Stream) -> Stream:
        request, rest = await _read_request(client[0])
        target, is_tunnel = request.target.decode(), request.method == b"CONNECT"
        try:
            origin = Origin.of(f"https://{target}" if is_tunnel else target)
        except ValueError:
            raise _Refused(400, "this is a proxy, and needs a whole URL") from None
        if is_tunnel:
            plain = Origin("http", origin.host, origin.port)  # some programs tunnel all their requests
            server = await self._connect(plain if Allowlist(self._egress()).allows_origin(plain) else origin)
            client[1].write(b"HTTP/1.1 200 OK\r\n\r\n")
        elif origin.scheme == "http":
            server = await self._connect(origin)
            server[1].write(_forwarded_head(request, origin))
        else:
            raise _Refused(400, "use CONNECT for https")
        server[1].write(rest)
        return server

    async def _connect(self, origin: Origin) -> Stream:
        """Each address is checked as it is used, so a name gains nothing by resolving anew."""
        allowlist = Allowlist(self._egress())
        if not allowlist.allows_origin(origin):
            raise self._refusal(f"this workspace may not reach {origin}: it needs an `egress` grant for it")
        self._connected[asyncio.current_task()] = origin
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                found = await asyncio.get_running_loop().getaddrinfo(
                    origin.host.strip("[]"), origin.port, type=socket.SOCK_STREAM
                )
                addresses = [ip_address(address[0]) for *_, address in found]
                allowed = [each for each in addresses if allowlist.allows_address(origin, each)]
                if not allowed:
                    raise self._refusal(
                        f"{origin.host} resolves to {addresses[0]}, which needs a grant that names it"
                    )
                for address in allowed[:-1]:
                    with contextlib.suppress(OSError):
                        return await asyncio.open_connection(str(address), origin.port)
                return await asyncio.open_connection(str(allowed[-1]), origin.port)
        except (OSError, UnicodeError) as error:
            raise _Refused(502, f"cannot reach {origin}: {str(error) or 'it did not answer'}") from None

    def _refusal(self, why: str) -> _Refused:
        if why not in self.refusals and len(self.refusals) < MAX_NAMED_REFUSALS:
            self.refusals.append(why)
        return _Refused(403, why)


async def _read_request(reader: asyncio.StreamReader) -> tuple[h11.Request, bytes]:
    parser = h11.Connection(h11.SERVER)
    try:
        while (event := parser.next_event()) is h11.NEED_DATA:
            parser.receive_data(await reader.read(READ_BYTES))
    except h11.ProtocolError as error:
        raise _Refused(400, f"that is not HTTP: {str(error)[:100]!a}") from None
    if not isinstance(event, h11.Request):
        raise ConnectionResetError
    return event, parser.trailing_data[0]


def _forwarded_head(request: h11.Request, origin: Origin) -> bytes:
    """It names the granted host, and ends the connection, since a next request could be for another."""
    path = b"/" + request.target.partition(b"://")[2].partition(b"/")[2]
    headers = [
        (name, value) for name, value in request.headers.raw_items() if name.lower() not in _FOR_THE_PROXY
    ]
    headers += [(b"Host", str(origin).partition("://")[2].encode()), (b"Connection", b"close")]
    return h11.Connection(h11.CLIENT).send(h11.Request(method=request.method, target=path, headers=headers))


def _response(status: int, text: str) -> bytes:
    head = f"HTTP/1.1 {status} Refused\r\nContent-Length: {len(text.encode())}\r\nConnection: close\r\n\r\n"
    return (head + text).encode()


async def _copy(source: Stream, sink: Stream) -> None:
    with contextlib.suppress(OSError, RuntimeError):  # uvloop's, for a transport that has closed
        try:
            while data := await source[0].read(READ_BYTES):
                sink[1].write(data)
                await sink[1].drain()
        finally:
            sink[1].write_eof()


async def _finish(stream: Stream) -> None:
    stream[1].close()
    await stream[1].wait_closed()
