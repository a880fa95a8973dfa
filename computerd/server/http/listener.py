"""The HTTP port: who is connected with which token, and for how long.

A connection that has shown a token takes a *seat*, of which there are `http.max_connections`.
"""

import asyncio
import functools
import logging
import resource
import socket
from collections import Counter
from collections.abc import Callable
from http import HTTPStatus

import uvicorn
from uvicorn.server import ServerState

from computerd.config import ConfigError, Http
from computerd.errors import ComputerdError
from computerd.logs import log
from computerd.rpc.websocket import CLOSING_SECONDS, WebSocketWire
from computerd.rpc.wire import Wire
from computerd.server import rights
from computerd.server.acceptor import Acceptor
from computerd.server.http.admission import Admitted, Refusal, admit, bearer
from computerd.server.http.connection import HttpConnection
from computerd.server.http.mcp_servers import McpApp, McpServers
from computerd.server.http.site import Site
from computerd.server.http.strangers import HEAD_SECONDS, RefusalLog, Strangers
from computerd.server.listener import LAST_ANSWER_SECONDS, Listener
from computerd.server.peer import Peer
from computerd.server.routing import MeetDaemon, Visit
from computerd.server.token_check import TokenCheck
from computerd.session.tokens import Ending, Tokens
from computerd.store.grants_file import Token

MIN_STRANGERS = 32
SPARE_SEATS = 16  # for administrators, when all others are taken
KEEP_ALIVE_SECONDS = 75  # longer than proxies keep an idle connection, so that they close first
PING_SECONDS = 20
_ENDINGS: dict[Ending, str] = {
    "revoked": "the token has been revoked",
    "expired": "the token has expired",
    "deleted": "the token has been revoked, since its workspace was deleted",
}


class HttpListener:
    def __init__(self, settings: Http, tokens: Tokens, door: Listener, mcp: McpApp) -> None:
        """Raises ConfigError. `door` keeps the Cap'n Proto connections, as it does the socket's."""
        self._site = Site(settings)
        self._tokens = tokens
        self._door = door
        self.is_ready: Callable[[], bool] = lambda: True
        self.meet_daemon: MeetDaemon | None = None  # in a cluster
        self.max_message_bytes = door.max_message_bytes
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._most = min(settings.max_connections, descriptors // 4)
        self._most_for_a_workspace = max(self._most // 4, 1)
        self._seats: Counter[str | None] = Counter()  # by workspace, and None for administrators
        self._seated = 0
        self._strangers = Strangers(max(self._most // 4, MIN_STRANGERS))
        self.note_refusal = RefusalLog().note
        self._websockets: set[WebSocketWire] = set()
        self._mcp = McpServers(mcp, self._connect, self._most)
        self._state = ServerState()
        self._uvicorn = uvicorn.Config(
            self._mcp,
            interface="asgi3",
            http="httptools",
            ws="none",
            lifespan="off",
            log_config=None,
            log_level=logging.ERROR,  # it would warn of every malformed request
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
        )
        self._loop = asyncio.get_running_loop()
        sock = self._site.bind()
        host, port = sock.getsockname()[:2]
        self.url = f"{'https' if self._site.tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
        self._acceptor = Acceptor(sock, self._welcome, self._strangers.make_room)

    def start(self) -> None:
        self._acceptor.start()
        self._tend()
        log.info("serving http", url=self.url)

    async def reread(self, settings: Http) -> Callable[[], None]:
        """Returns the function that takes the new certificate and names into use. Raises ConfigError."""
        site = await asyncio.to_thread(Site, settings)
        if bool(site.tls) != bool(self._site.tls):
            raise ConfigError("a restart is needed to turn TLS on or off")

        def use() -> None:
            self._site = site

        return use

    def _tend(self) -> None:
        self._tending = self._loop.call_later(PING_SECONDS, self._tend)
        self._mcp.stop_idle()
        for wire in self._websockets:
            wire.ping()

    def stop_accepting(self) -> None:
        self._acceptor.stop()
        self._strangers.dismiss()

    async def close(self) -> None:
        """After `door` has closed, and with it the pipes: answers on their way out have a moment to leave."""
        self._tending.cancel()
        await self._mcp.wait()
        if self._state.tasks:  # streams, which end with their servers
            await asyncio.wait(self._state.tasks, timeout=LAST_ANSWER_SECONDS)
        closing = [wire.closed for wire in self._websockets]
        for connection in list(self._state.connections):
            if isinstance(connection, HttpConnection):
                connection.end()
                closing.append(connection.closed)
        if closing:
            await asyncio.wait(closing, timeout=CLOSING_SECONDS)

    def _welcome(self, sock: socket.socket) -> None:
        self._strangers.add(self._greet(sock))

    async def _greet(self, sock: socket.socket) -> None:
        connection = HttpConnection(self._uvicorn, self._state, self)
        tls = self._site.tls
        try:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            async with asyncio.timeout(HEAD_SECONDS):
                await self._loop.connect_accepted_socket(lambda: connection, sock, ssl=tls)
                await connection.settled
        except TimeoutError:
            self.note_refusal(f"no request came in {HEAD_SECONDS} seconds")
        except OSError:
            self.note_refusal("the TLS handshake failed" if tls else "the connection failed")
        finally:
            if connection.transport and not (connection.token or connection.is_daemon):
                connection.transport.abort()

    def answer_probe(self, path: bytes) -> None:
        """For a probe's path, raises the answer. A prober needs no token, and may give any Host."""
        if path == b"/readyz" and not self.is_ready():
            raise Refusal(
                HTTPStatus.SERVICE_UNAVAILABLE, "the daemon is stopping, or cannot reach its cluster"
            )
        if path in (b"/healthz", b"/readyz"):
            raise Refusal(HTTPStatus.OK, "")

    def admit_daemon(self, connection: HttpConnection) -> Visit | None:
        """None for a client. A daemon takes no seat, since its client has one at that daemon."""
        if not self.meet_daemon:
            return None
        authorization = dict(connection.headers).get(b"authorization", b"").decode("latin-1")
        try:
            return self.meet_daemon(authorization, self._site.certificate)
        except ComputerdError as error:
            raise Refusal(HTTPStatus.UNAUTHORIZED, error.message, (b"www-authenticate", b"Bearer")) from None

    def prepare(self, connection: HttpConnection) -> "asyncio.Future[None] | None":
        text = bearer(connection.headers) if self._tokens.are_shared else None
        return self._tokens.refresh(text) if text else None

    def admit(self, connection: HttpConnection) -> Admitted:
        local_address = connection.server[0] if connection.server else ""
        request = connection.parser.get_method(), connection.url, connection.headers
        admitted = admit(self._site, self._tokens, local_address, *request)
        if admitted.token is not connection.token:
            connection.give_up_seat()
            self._seat(connection, admitted.token)
        return admitted

    def _seat(self, connection: HttpConnection, token: Token) -> None:
        """No tenant can take all the seats, nor all tenants together an administrator's."""
        workspace = token.workspace
        if workspace is not None and self._seats[workspace] >= self._most_for_a_workspace:
            raise _busy(f"this workspace has its share of connections ({self._most_for_a_workspace}) already")
        if self._seated >= self._most and (workspace is not None or self._seats[None] >= SPARE_SEATS):
            raise _busy(f"the daemon has http.max_connections ({self._most}) already")
        unwatch = self._tokens.watch(token, lambda _: connection.end())
        self._seats[workspace] += 1
        self._seated += 1

        @functools.cache  # so that it counts once
        def give_up() -> None:
            unwatch()
            self._seated -= 1
            self._seats[workspace] -= 1
            if not self._seats[workspace]:
                del self._seats[workspace]

        connection.token, connection.give_up_seat = token, give_up

    def serve_rpc(self, wire: WebSocketWire, token: Token) -> None:
        self._websockets.add(wire)
        wire.closed.add_done_callback(lambda _: self._websockets.discard(wire))
        self._connect(wire, token)

    def _connect(self, wire: Wire, token: Token) -> Peer:
        peer = self._door.new_peer(rights.of_token(token), token=token)
        if self._tokens.are_shared:
            peer.token_check = TokenCheck(self._tokens, token)
        connection = self._door.serve(wire, peer)

        peer.on_close[token.id] = self._tokens.watch(
            token, lambda why: self._door.dismiss(peer, connection, _ENDINGS[why])
        )
        return peer


def _busy(message: str) -> Refusal:
    return Refusal(HTTPStatus.TOO_MANY_REQUESTS, message, (b"retry-after", b"1"))
