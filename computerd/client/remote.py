"""A daemon at a URL: the handshake that opens its WebSocket, and what its refusals mean."""

import asyncio
import os
import re
import ssl
from http import HTTPStatus
from urllib.parse import unquote, urlsplit

from websockets.http11 import Response

from computerd.client.address import Endpoint
from computerd.errors import ComputerdError, Disconnected
from computerd.rpc import handshake
from computerd.rpc.websocket import WORKSPACE_HEADER
from computerd.rpc.wire import Wire

CONNECT_SECONDS = 30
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
        if parts.scheme not in handshake.IS_SECURE or not parts.hostname:
            raise ValueError("a daemon's URL is like http://HOST:PORT or https://HOST")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("a daemon's URL has no user, query or fragment: give the token separately")
        secure = handshake.IS_SECURE[parts.scheme]
        if trust and not secure:
            raise ValueError("`ssl` needs an https URL")
        self._url = parts.geturl()
        self._token = (token or "").strip()
        self._trust = trust
        self._uri = handshake.uri_of(parts)

    def __str__(self) -> str:
        return self._url

    async def open(self) -> tuple[Wire, str | None]:
        if not _TOKEN.fullmatch(self._token):
            problem = "the token has characters that no token has" if self._token else "a token is needed"
            raise ComputerdError("denied", f"cannot connect to {self}: {problem}")
        try:
            trust = self._trust or handshake.system_trust() if self._uri.secure else None
            async with asyncio.timeout(CONNECT_SECONDS):
                response, wire = await handshake.shake_hands(
                    self._uri, trust, lambda _: f"Bearer {self._token}"
                )
        except OSError as error:
            raise Disconnected(f"no daemon answers at {self}: {_explain(error)}") from None
        if response and wire:
            own_workspace = "".join(response.headers.get_all(WORKSPACE_HEADER))
            return wire, unquote(own_workspace) or None
        raise self._refusal(response)

    def _refusal(self, response: Response | None) -> Exception:
        if response is None:
            hint = "" if self._uri.secure else " If it has TLS, use https."
            return Disconnected(f"no daemon answers at {self}: it closed the connection.{hint}")
        status, reason = response.status_code, handshake.reason_for(response)
        later = "busy" if "Retry-After" in response.headers else None
        if code := next((code for known, code in _CODES.items() if known == status), later):
            return ComputerdError(code, f"{self} refused the connection: {reason}")
        return Disconnected(f"no daemon answers at {self}: {reason}")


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
