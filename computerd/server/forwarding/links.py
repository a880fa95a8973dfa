"""Connections between daemons: opening them, and noticing when the other end has frozen or is cut off."""

import asyncio
import contextlib
import functools
import ssl
import time
import weakref
from collections.abc import Callable, Iterator
from urllib.parse import urlsplit

from computerd import rpc
from computerd.errors import ComputerdError
from computerd.ownership import Daemon
from computerd.rpc import handshake
from computerd.rpc.transport import Transport
from computerd.rpc.websocket import WebSocketWire
from computerd.server.forwarding.credentials import PROOF_HEADER, Credentials, Identity
from computerd.tasks import Tasks

PINGS_PER_LEASE = 5
SUSPECT_PINGS = 2
MIN_CONNECT_SECONDS = 1
IDLE_SECONDS = 60
PARTING_SECONDS = 1
LEAVING = b"leaving"  # in a ping: send nothing more, and hang up once all is answered


class Unreachable(ComputerdError):
    def __init__(self, daemon: Daemon, reason: str) -> None:
        super().__init__("busy", f"the daemon at {daemon.advertise} cannot be reached: {reason}")


class Pulse:
    """Both ends ping, and each hangs up after a lease of silence.

    It counts pings rather than seconds, so a daemon that was frozen itself does not blame the others.
    """

    def __init__(self, lease_seconds: float) -> None:
        self._seconds = lease_seconds / PINGS_PER_LEASE
        self._wires: dict[WebSocketWire, Callable[[], None]] = {}
        self._alarm: asyncio.TimerHandle | None = None

    def keep(self, wire: WebSocketWire, hang_up: Callable[[], None]) -> None:
        self._wires[wire] = hang_up
        wire.closed.add_done_callback(lambda _: self._wires.pop(wire))
        self._alarm = self._alarm or asyncio.get_running_loop().call_later(self._seconds, self._beat)

    def _beat(self) -> None:
        self._alarm = (
            asyncio.get_running_loop().call_later(self._seconds, self._beat) if self._wires else None
        )
        for wire, hang_up in list(self._wires.items()):
            wire.ping()
            if wire.silent_pings > PINGS_PER_LEASE:
                hang_up()


class Link:
    def __init__(self, daemon: Daemon, wire: WebSocketWire, interface: str) -> None:
        self.daemon = daemon
        self._wire = wire
        self.connection = rpc.Connection(wire, max_message_bytes=handshake.MAX_MESSAGE_BYTES)
        self.remote: rpc.Capability = self.connection.remote(interface)
        self.is_kept = False  # though idle, since modules are provided through it
        self.has_cancelled = False
        self._is_retired = False
        self._calls = 0
        self._used_at = time.monotonic()
        wire.on_ping = self._on_ping

    @property
    def is_over(self) -> bool:
        return self._is_retired or self.connection.closed

    @property
    def is_usable(self) -> bool:
        """A call that is sent into silence would have an unknown fate. One that is held back has not."""
        return not self.is_over and self._wire.silent_pings <= SUSPECT_PINGS

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        self.begin_call()
        try:
            yield
        finally:
            self.end_call()

    def begin_call(self) -> None:
        self._calls += 1

    def end_call(self) -> None:
        self._calls -= 1
        self._used_at = time.monotonic()
        self._close_if_done()

    def _on_ping(self, note: bytes) -> None:
        is_idle = not (self._calls or self.is_kept) and time.monotonic() - self._used_at > IDLE_SECONDS
        self._is_retired |= note == LEAVING or is_idle
        self._close_if_done()

    def _close_if_done(self) -> None:
        if self._is_retired and not self._calls:
            asyncio.get_running_loop().call_soon(self.connection.close)

    async def part(self) -> None:
        """Hanging up cancels nothing, so a round trip first sees calls and cancellations delivered."""
        if (self._calls or self.has_cancelled) and not self.connection.closed:
            with contextlib.suppress(TimeoutError, rpc.RpcError):
                async with asyncio.timeout(PARTING_SECONDS):
                    await rpc.ask(self.remote, "Computer", "status", {})
        self.connection.close()


class Dialer:
    def __init__(self, credentials: Credentials, pulse: Pulse, lease_seconds: float) -> None:
        self._credentials = credentials
        self._pulse = pulse
        self._seconds = max(lease_seconds / 2, MIN_CONNECT_SECONDS)
        self._links: weakref.WeakSet[Link] = weakref.WeakSet()
        self._unvouched: set[str] = set()  # the addresses whose certificates no known authority has signed

    async def dial(self, daemon: Daemon, client: Identity | None) -> Link:
        """Raises Unreachable."""
        try:
            async with asyncio.timeout(self._seconds):
                try:
                    wire = await self._open(daemon, client)
                except ssl.SSLCertVerificationError:
                    self._unvouched.add(daemon.advertise)
                    wire = await self._open(daemon, client)
        except (OSError, Unreachable) as error:
            self._unvouched.discard(daemon.advertise)
            if isinstance(error, Unreachable):
                raise
            raise Unreachable(daemon, error.strerror or "it does not answer") from None
        link = Link(daemon, wire, "computer.Computer" if client else "cluster.Daemon")
        self._pulse.keep(wire, link.connection.close)
        self._links.add(link)
        return link

    def hang_up_on(self, daemon: Daemon) -> None:
        for link in [each for each in self._links if each.daemon.id == daemon.id]:
            link.connection.close()

    async def _open(self, daemon: Daemon, client: Identity | None) -> WebSocketWire:
        """The proof names a certificate that no authority has signed, so only its holder accepts it."""
        uri, is_unvouched = handshake.uri_of(urlsplit(daemon.advertise)), daemon.advertise in self._unvouched
        authorization = ""

        def authorize(transport: asyncio.Transport) -> str:
            nonlocal authorization
            shown = transport.get_extra_info("ssl_object").getpeercert(True) if is_unvouched else b""
            authorization = self._credentials.authorization(daemon.id, shown, client)
            return authorization

        trust = (_any_certificate() if is_unvouched else handshake.system_trust()) if uri.secure else None
        response, wire = await handshake.shake_hands(uri, trust, authorize)
        if not response or not wire:
            raise Unreachable(daemon, handshake.reason_for(response)[:200] if response else "it hung up")
        if not self._credentials.is_proof("".join(response.headers.get_all(PROOF_HEADER)), authorization):
            wire.close()
            raise Unreachable(daemon, "what answers there is not a daemon of this cluster")
        return wire


@functools.cache
def _any_certificate() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


class Links:
    """The links of one client, or the daemon's own.

    Each client has its own link to an owner, so the owner can treat that as the client's connection: with
    the client's rights and bounds, and ending when the client goes.
    """

    def __init__(self, dialer: Dialer, client: Identity | None) -> None:
        self._dialer = dialer
        self._client = client
        self._links: dict[str, Link] = {}
        self._dialing: dict[str, asyncio.Task[Link]] = {}
        self._tasks = Tasks()
        self._is_closed = False

    async def to(self, daemon: Daemon, feeding: Transport | None = None) -> Link:
        """Raises Unreachable."""
        link = self._links.get(daemon.id)
        if not link or link.is_over:
            if daemon.id not in self._dialing:
                self._dialing[daemon.id] = self._tasks.spawn(self._dial(daemon, feeding))
                self._dialing[daemon.id].add_done_callback(lambda task: task.cancelled() or task.exception())
            link = await asyncio.shield(self._dialing[daemon.id])
        if not link.is_usable:
            raise Unreachable(daemon, "it does not answer")
        return link

    async def _dial(self, daemon: Daemon, feeding: Transport | None) -> Link:
        try:
            link = await self._dialer.dial(daemon, self._client)
        finally:
            del self._dialing[daemon.id]
        if feeding:
            link.connection.transport.feed(feeding)
        if self._is_closed:
            link.connection.close()
        self._links = {id: each for id, each in self._links.items() if not each.connection.closed}
        self._links[daemon.id] = link
        return link

    async def close(self) -> None:
        self._is_closed = True
        links, self._links = self._links, {}
        await asyncio.gather(*(link.part() for link in links.values()))
