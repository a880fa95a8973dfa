"""One HTTP exchange, sent at most once, to an allowed address only.

Nothing outlives it: no cookie, no cached name and no pooled connection can pass between workspaces.
"""

import errno
import socket
from ipaddress import ip_address

import aiohttp
from aiohttp.http_exceptions import HttpProcessingError
from yarl import URL

from computerd import fairness
from computerd.calls import content_codings
from computerd.calls.egress import Address, Allowlist, Origin
from computerd.calls.http_messages import Refused, Request, Response, failure, too_large
from computerd.errors import GuestError

MAX_HEADER_BYTES = 1 << 15  # one header of a response
MAX_HEADERS = 2048


class _AddressGuard:
    """Checks each address as its socket is made, so a name gains nothing by resolving anew."""

    def __init__(self, origin: Origin, allowlist: Allowlist) -> None:
        self._origin = origin
        self._allowlist = allowlist
        self._refused: Address | None = None
        self._passed = False

    def open_socket(self, info: aiohttp.AddrInfoType) -> socket.socket:
        family, kind, protocol, _, (host, *_) = info
        address = ip_address(str(host))
        if not self._allowlist.allows_address(self._origin, address):
            self._refused = self._refused or address
            raise PermissionError(errno.EACCES, "address not granted")
        self._passed = True
        return socket.socket(family, kind, protocol)

    def raise_if_all_refused(self) -> None:
        if self._refused is not None and not self._passed:
            reason = f"{self._origin.host} resolves to {self._refused}, which needs a grant that names it"
            raise Refused(reason, self._origin.at(self._refused))


async def _never_resend(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """After either of these errors aiohttp would send a GET, PUT or DELETE a second time."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise _network_failure(error) from None


def _default_headers(request: Request) -> dict[str, str]:
    # A range of a compressed body would be other bytes than were meant, and could not be decoded.
    is_partial = any(name == "range" for name, _ in request.headers)
    encodings = "identity" if is_partial else "gzip, deflate"
    return {"accept": "*/*", "accept-encoding": encodings, "user-agent": "computerd"}


async def exchange(request: Request, allowlist: Allowlist, max_bytes: int) -> Response:
    guard = _AddressGuard(Origin.of(request.url), allowlist)
    try:
        async with (
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(
                    socket_factory=guard.open_socket, resolver=aiohttp.ThreadedResolver()
                ),
                cookie_jar=aiohttp.DummyCookieJar(),
                trust_env=False,
                timeout=aiohttp.ClientTimeout(),
                middlewares=[_never_resend],
                headers=_default_headers(request),
                auto_decompress=False,
                max_headers=MAX_HEADERS,
                max_line_size=MAX_HEADER_BYTES,
                skip_auto_headers=["content-type"],
                max_field_size=MAX_HEADER_BYTES,
            ) as session,
            session.request(
                request.method,
                URL(request.url, encoded=True),
                headers=request.headers,
                data=request.body,
                allow_redirects=False,
            ) as answer,
        ):
            headers = [
                (name.decode("latin-1").lower(), value.decode("latin-1"))
                for name, value in answer.raw_headers
            ]
            reason = (answer.reason or "").encode("utf-8", "surrogateescape").decode("latin-1")
            response = Response(answer.status, reason, headers, b"")
            if request.redirect == "manual" or response.location() is None:
                response.body = await _read(answer, content_codings.named_in(headers), max_bytes)
            return response
    except GuestError:
        guard.raise_if_all_refused()
        raise
    except (aiohttp.ClientError, HttpProcessingError, OSError, ValueError) as error:
        raise _network_failure(error) from None


async def _read(answer: aiohttp.ClientResponse, codings: list[str], max_bytes: int) -> bytes:
    """The body, decoded. The limit on the wire is a little higher, since compressing can enlarge a body."""
    most = max_bytes + (max_bytes // 64 + 1024 if codings else 0)
    if not answer.content.at_eof() and (answer.content_length or 0) > most:
        raise too_large(max_bytes)
    body = bytearray()
    async for chunk in answer.content.iter_any():
        body += chunk
        if len(body) > most:
            raise too_large(max_bytes)
    # A few bytes can decode to many, so it is the limit that says whether this may take long.
    return await fairness.run(
        max_bytes if codings else 0, content_codings.decode, bytes(body), codings, max_bytes
    )


def _network_failure(error: Exception) -> GuestError:
    """Node's code for the error, where it has one."""
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return failure(f"cannot resolve {error.host}", "ENOTFOUND")
    if isinstance(error, aiohttp.ClientSSLError):
        return failure(f"TLS with {error.host}: {error.__cause__}", "ERR_TLS")
    if isinstance(error, aiohttp.ServerDisconnectedError):
        return failure("the server closed the connection", "ECONNRESET")
    if isinstance(error, OSError):
        return failure(str(error), errno.errorcode.get(error.errno or 0, "ERR_NETWORK"))
    return failure(f"bad response: {str(error)[:200]!a}", "ERR_FETCH_BAD_RESPONSE")
