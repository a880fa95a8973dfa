"""A daemon at a URL: the handshake that opens its WebSocket, and what its refusals mean."""

import asyncio
import functools
import json
import os
import re
import ssl
from http import HTTPStatus
from urllib.parse import unquote, urlsplit

from websockets.client import ClientProtocol
from websockets.http11 import Response
from websockets.protocol import Side
from websockets.uri import WebSocketURI

from computerd.client.address import Endpoint
from computerd.client.link import MAX_MESSAGE_BYTES
from computerd.errors import ComputerdError, Disconnected
from computerd.rpc.websocket import NO_LOG, WORKSPACE_HEADER, WebSocketWire, probe_when_silent
from computerd.rpc.wire import Wire

CONNECT_SECONDS = 30
_IS_SECURE = {"http": False, "ws": False, "https": True, "wss": True}
_TOKEN = re.compile(r"[!-~]+")
_CODES = {
    HTTPStatus.UNAUTHORIZED: "denied",
    HTTPStatus.FORBIDDEN: "denied",
    HTTPStatus.MISDIRECTED_REQUEST: "denied",
    HTTPStatus.TOO_MANY_REQUESTS: "busy",
}


class Remote(Endpoint):
    def __init__(self, url: str, token: str | None, trust: ssl.SSLContext | None = None) -> None:
        """A path in `url` is a proxy's prefix. No error quotes what may be a token."""
        parts = urlsplit(url)
        if parts.scheme not in _IS_SECURE or not parts.hostname:
            raise ValueError("a daemon's URL is like http://HOST:PORT or https://HOST")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("a daemon's URL has no user, query or fragment: give the token separately")
        secure = _IS_SECURE[parts.scheme]
        if trust and not secure:
            raise ValueError("`ssl` needs an https URL")
        self._url = parts.geturl()
        self._token = (token or "").strip()
        self._trust = trust
        self._uri = WebSocketURI(
            secure,
            parts.hostname.encode("idna").decode(),
            (443 if secure else 80) if parts.port is None else parts.port,
            re.sub(r"(/rpc|/mcp)?/*\Z", "", parts.path, count=1) + "/rpc",
            "",
        )

    def __str__(self) -> str:
        return self._url

    async def open(self) -> tuple[Wire, str | None]:
        if not _TOKEN.fullmatch(self._token):
            problem = "the token has characters that no token has" if self._token else "a token is needed"
            raise ComputerdError("denied", f"cannot connect to {self}: {problem}")
        uri, loop = self._uri, asyncio.get_running_loop()
        handshake = _Handshake(uri, self._token)
        try:
            trust = self._trust or _system_trust(os.environ.get("SSL_CERT_FILE")) if uri.secure else None
            async with asyncio.timeout(CONNECT_SECONDS):
                await loop.create_connection(lambda: handshake, uri.host, uri.port, ssl=trust)
                response = await handshake.answered
        except BaseException as error:
            handshake.abandon()
            if isinstance(error, OSError):
                raise Disconnected(f"no daemon answers at {self}: {_explain(error)}") from None
            raise
        if response and handshake.wire:
            own_workspace = "".join(response.headers.get_all(WORKSPACE_HEADER))
            return handshake.wire, unquote(own_workspace) or None
        handshake.abandon()
        raise self._refusal(response)

    def _refusal(self, response: Response | None) -> Exception:
        if response is None:
            hint = "" if self._uri.secure else " If it has TLS, use https."
            return Disconnected(f"no daemon answers at {self}: it closed the connection.{hint}")
        status = response.status_code
        try:
            reason = str(json.loads(response.body)["error"]["message"])
        except (ValueError, TypeError, KeyError):
            reason = f"its answer was HTTP {status} {response.reason_phrase}"
        if code := next((code for known, code in _CODES.items() if known == status), None):
            return ComputerdError(code, f"{self} refused the connection: {reason}")
        return Disconnected(f"no daemon answers at {self}: {reason}")


class _Handshake(asyncio.Protocol):
    """No redirect is followed, since it would be given the token."""

    def __init__(self, uri: WebSocketURI, token: str) -> None:
        self._protocol = ClientProtocol(uri, logger=NO_LOG)
        request = self._protocol.connect()
        request.headers["Authorization"] = f"Bearer {token}"
        self._protocol.send_request(request)
        self._transport: asyncio.Transport | None = None
        self.wire: WebSocketWire | None = None
        self.answered: asyncio.Future[Response | None] = asyncio.get_running_loop().create_future()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._transport = transport
        probe_when_silent(transport)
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


@functools.cache
def _system_trust(_file: str | None) -> ssl.SSLContext:
    """Loading it takes far longer than a connection. `_file` only keys the cache: OpenSSL finds it."""
    return ssl.create_default_context()


def _explain(error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"its certificate is not trusted ({error.verify_message}). SSL_CERT_FILE can name its issuer's."
        )
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({error.reason}). If it has none, use http."
    if isinstance(error, TimeoutError):
        return "the connection timed out"
    if error.errno and error.errno > 0:
        return os.strerror(error.errno)
    return str(error) or "it closed the connection"
