"""Opening the WebSocket of a daemon at a URL."""

import asyncio
import functools
import json
import os
import re
import ssl
from collections.abc import Callable
from urllib.parse import SplitResult

from websockets.client import ClientProtocol
from websockets.http11 import Response
from websockets.protocol import Side
from websockets.uri import WebSocketURI

from computerd.rpc.websocket import NO_LOG, WebSocketWire, probe_when_silent

MAX_MESSAGE_BYTES = 1 << 30
IS_SECURE = {"http": False, "ws": False, "https": True, "wss": True}


def uri_of(url: SplitResult) -> WebSocketURI:
    """A path in `url` is a proxy's prefix."""
    secure = IS_SECURE[url.scheme]
    return WebSocketURI(
        secure,
        (url.hostname or "").encode("idna").decode(),
        (443 if secure else 80) if url.port is None else url.port,
        re.sub(r"(/rpc|/mcp)?/*\Z", "", url.path, count=1) + "/rpc",
        "",
    )


async def shake_hands(
    uri: WebSocketURI, trust: ssl.SSLContext | None, authorize: Callable[[asyncio.Transport], str]
) -> tuple[Response | None, WebSocketWire | None]:
    """The answer, if any, and the wire, if it was a yes. `authorize` gives that header. Raises OSError."""
    handshake = _Handshake(uri, authorize)
    try:
        await asyncio.get_running_loop().create_connection(lambda: handshake, uri.host, uri.port, ssl=trust)
        response = await handshake.answered
    except BaseException:
        handshake.abandon()
        raise
    if not handshake.wire:
        handshake.abandon()
    return response, handshake.wire


def reason_for(refusal: Response) -> str:
    try:
        return str(json.loads(refusal.body)["error"]["message"])
    except (ValueError, TypeError, KeyError):
        return f"its answer was HTTP {refusal.status_code} {refusal.reason_phrase}"


def system_trust() -> ssl.SSLContext:
    return _system_trust(os.environ.get("SSL_CERT_FILE"))


@functools.cache
def _system_trust(_file: str | None) -> ssl.SSLContext:
    """Loading it takes far longer than a connection. `_file` only keys the cache: OpenSSL finds it."""
    return ssl.create_default_context()


class _Handshake(asyncio.Protocol):
    """No redirect is followed, since it would be given the credentials."""

    def __init__(self, uri: WebSocketURI, authorize: Callable[[asyncio.Transport], str]) -> None:
        self._protocol = ClientProtocol(uri, logger=NO_LOG)
        self._authorize = authorize
        self._transport: asyncio.Transport | None = None
        self.wire: WebSocketWire | None = None
        self.answered: asyncio.Future[Response | None] = asyncio.get_running_loop().create_future()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._transport = transport
        probe_when_silent(transport)
        request = self._protocol.connect()
        request.headers["Authorization"] = self._authorize(transport)
        self._protocol.send_request(request)
        transport.writelines(self._protocol.data_to_send())

    def data_received(self, data: bytes) -> None:
        self._protocol.receive_data(data)
        self._look(is_over=self._protocol.handshake_exc is not None)

    def connection_lost(self, _: Exception | None) -> None:
        self._protocol.receive_eof()
        self._look(is_over=True)

    def _look(self, is_over: bool) -> None:
        response = next(iter(self._protocol.events_received()), None)
        if self.answered.done():
            return
        if isinstance(response, Response):
            if self._transport and not is_over:
                self.wire = WebSocketWire(self._transport, Side.CLIENT, MAX_MESSAGE_BYTES)
            self.answered.set_result(response)
        elif is_over:
            self.answered.set_result(None)

    def abandon(self) -> None:
        if self._transport:
            self._transport.abort()
