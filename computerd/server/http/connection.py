"""One HTTP connection: uvicorn's, with a bound on a request's head and a decision before its body."""

import asyncio
import functools
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, Protocol
from urllib.parse import quote

from uvicorn import Config
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.server import ServerState
from websockets import datastructures, http11
from websockets.protocol import Side
from websockets.server import ServerProtocol

from computerd import rpc
from computerd.rpc.websocket import (
    CLOSING_SECONDS,
    NO_LOG,
    WORKSPACE_HEADER,
    WebSocketWire,
    probe_when_silent,
)
from computerd.server.http.admission import RPC_PATH, Admitted, Refusal
from computerd.server.routing import Visit
from computerd.store.grants_file import Token

MAX_HEAD_BYTES = 16 << 10
LINGER_SECONDS = 1  # closing with a body unread resets the connection, and the refusal could be lost


class Door(Protocol):
    """What a connection needs of its listener."""

    max_message_bytes: int

    def admit_daemon(self, connection: "HttpConnection") -> Visit | None: ...
    def answer_probe(self, path: bytes) -> None: ...
    def prepare(self, connection: "HttpConnection") -> "asyncio.Future[None] | None":
        """What `admit` must wait for, if anything."""

    def admit(self, connection: "HttpConnection") -> Admitted: ...
    def serve_rpc(self, wire: WebSocketWire, token: Token) -> None: ...
    def note_refusal(self, reason: str) -> None: ...


class HttpConnection(HttpToolsProtocol):
    def __init__(self, config: Config, state: ServerState, door: Door) -> None:
        super().__init__(config, state, {})
        self._door = door
        self._room = MAX_HEAD_BYTES  # for what is not body: the head, the lines of chunks, and trailers
        self._refusal: Refusal | None = None
        self._is_over = False  # no more of it is read as HTTP
        self._held: list[Callable[[], object]] | None = None  # what was parsed while its token is looked up
        self.token: Token | None = None  # of its latest request: a proxy sends many tenants' on one
        self.is_daemon = False
        self.give_up_seat: Callable[[], None] = lambda: None
        self.settled: asyncio.Future[None] = self.loop.create_future()  # admitted, or closed
        self.closed: asyncio.Future[None] = self.loop.create_future()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        probe_when_silent(transport)

    def data_received(self, data: bytes) -> None:
        start = 0
        while start < len(data) and not self._is_over:
            piece = data[start : start + self._room]
            start += len(piece)
            self._room -= len(piece)
            super().data_received(piece)
            if not self._room and not self._is_over:
                limit = f"a request's head may have {MAX_HEAD_BYTES} bytes"
                self._refuse(Refusal(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, limit))

    def on_message_begin(self) -> None:
        if self._held is not None:  # it would replace the head that waits
            self._refusal = Refusal(HTTPStatus.BAD_REQUEST, "requests cannot be pipelined")
            raise self._refusal
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._room = MAX_HEAD_BYTES
        if not (self._is_over or self.is_answering) and (preparing := self._door.prepare(self)):
            self._held = [self._begin_request]
            if not self.parser.should_keep_alive():  # the parser will have forgotten
                self._held.append(self._forgo_keep_alive)
            self.transport.pause_reading()
            return preparing.add_done_callback(self._go_on)
        self._begin_request()

    def _forgo_keep_alive(self) -> None:
        if self.cycle:
            self.cycle.keep_alive = False

    def _go_on(self, prepared: "asyncio.Future[None]") -> None:
        held, self._held, failure = self._held or [], None, prepared.exception()
        if self._is_over or self.transport.is_closing():
            return
        try:
            if failure:  # its text may describe the database, and this may be a stranger
                later = "tokens cannot be checked while the cluster's database is away: try again later"
                raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, later, (b"retry-after", b"1"))
            self.transport.resume_reading()
            for step in held:
                step()
        except Refusal as refusal:
            self._refusal = None
            self._refuse(refusal)
        except Exception as error:
            rpc.log_fault(error)
            self.transport.abort()

    def _begin_request(self) -> None:
        try:
            if self._is_over or self.is_answering:
                raise Refusal(HTTPStatus.BAD_REQUEST, "requests cannot be pipelined")
            self._door.answer_probe(self.url)
            if visit := self._door.admit_daemon(self):
                self.is_daemon = True
                return visit.serve(self._become_websocket(visit.headers))
            admitted = self._door.admit(self)
            if admitted.path == RPC_PATH:
                return self._serve_rpc(admitted.token)
            if self.parser.should_upgrade():
                raise Refusal(HTTPStatus.BAD_REQUEST, "MCP is served over HTTP/1.1, without an upgrade")
        except Refusal as refusal:
            self._refusal = refusal  # raising stops the parser, and uvicorn then calls `send_400_response`
            raise
        self._settle()
        self.scope["state"]["admitted"] = admitted
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._room = MAX_HEAD_BYTES
        if self._held is not None:
            self._held.append(functools.partial(self.on_body, body))
        elif not self._is_over:
            super().on_body(body)

    def on_message_complete(self) -> None:
        self._room = MAX_HEAD_BYTES
        if self._held is not None:
            self._held.append(self.on_message_complete)
        elif not self._is_over:
            super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        refusal, self._refusal = self._refusal, None
        if not self._is_over:
            self._refuse(refusal or Refusal(HTTPStatus.BAD_REQUEST, "the request is not valid HTTP/1.1"))

    @property
    def is_answering(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _refuse(self, refusal: Refusal) -> None:
        self._is_over = True
        if refusal.status >= HTTPStatus.BAD_REQUEST:
            self._door.note_refusal(str(refusal))
        if self.is_answering and not self.cycle.more_body:  # the request before it is still answered
            self.cycle.keep_alive = False
            return
        if self.is_answering or self.transport.is_closing():
            return self.transport.abort()
        self.transport.pause_reading()
        self.transport.write(refusal.serialize())
        if self.transport.can_write_eof():
            self.transport.write_eof()
        self.loop.call_later(LINGER_SECONDS, self.transport.abort)

    def _serve_rpc(self, token: Token) -> None:
        own = {} if token.workspace is None else {WORKSPACE_HEADER: quote(token.workspace, safe="")}
        self._door.serve_rpc(self._become_websocket(own), token)

    def _become_websocket(self, more_headers: dict[str, str]) -> WebSocketWire:
        headers = datastructures.Headers()
        for name, value in self.headers:
            if name.startswith((b"connection", b"upgrade", b"sec-websocket-")) and value.isascii():
                headers[name.decode()] = value.decode()
        response = ServerProtocol(logger=NO_LOG).accept(http11.Request(RPC_PATH, headers))
        if response.status_code != HTTPStatus.SWITCHING_PROTOCOLS or self.parser.get_method() != b"GET":
            wanted = (b"upgrade", b"websocket"), (b"sec-websocket-version", b"13")
            raise Refusal(HTTPStatus.UPGRADE_REQUIRED, f"{RPC_PATH} is a WebSocket", *wanted)
        response.headers.update(more_headers)
        self._is_over = True
        self._settle()
        self.connections.discard(self)
        self.transport.write(response.serialize())
        wire = WebSocketWire(self.transport, Side.SERVER, self._door.max_message_bytes)
        give_up_seat = self.give_up_seat
        wire.closed.add_done_callback(lambda _: give_up_seat())
        return wire

    def end(self) -> None:
        """Close it, even if the client does not read what is left."""
        if self in self.connections:  # not once it has closed, or become a WebSocket
            self._is_over = True
            self.transport.close()
            self.loop.call_later(CLOSING_SECONDS, self.transport.abort)

    def timeout_keep_alive_handler(self) -> None:
        self.end()

    def connection_lost(self, exc: Any) -> None:
        super().connection_lost(exc)
        self._is_over = True
        self.give_up_seat()
        self._settle()
        self.closed.set_result(None)

    def _settle(self) -> None:
        if not self.settled.done():
            self.settled.set_result(None)
