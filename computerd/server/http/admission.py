"""Decides from its head alone whether a request is served. It does no I/O."""

import json
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import parse_qsl

from computerd.errors import ComputerdError
from computerd.server.http.site import Site
from computerd.session.tokens import Tokens
from computerd.store.folder import check_name
from computerd.store.grants_file import Token

Headers = list[tuple[bytes, bytes]]
RPC_PATH, MCP_PATH = "/rpc", "/mcp"
SERVER_ERROR = -32000  # in JSON-RPC
_SINGLE = b"host", b"origin", b"authorization"


class Refusal(Exception):
    """An answer after which the connection closes. Its message quotes nothing from the request."""

    def __init__(self, status: HTTPStatus, message: str, *headers: tuple[bytes, bytes]) -> None:
        super().__init__(message)
        self.status = status
        self.headers: Headers = [*headers]

    def body(self) -> bytes:
        """In the form that MCP clients show."""
        error = {"code": SERVER_ERROR, "message": str(self)}
        return json.dumps({"jsonrpc": "2.0", "id": None, "error": error}).encode()

    def serialize(self) -> bytes:
        body = b"" if self.status is HTTPStatus.OK else self.body()
        framing = (b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))
        lines = [b"%s: %s" % header for header in (*self.headers, *framing, (b"connection", b"close"))]
        return b"\r\n".join(
            [b"HTTP/1.1 %d %s" % (self.status, self.status.phrase.encode()), *lines, b"", body]
        )


@dataclass(frozen=True, slots=True)
class Admitted:
    token: Token
    path: str
    cors: Headers  # for the answer
    workspace: str  # for MCP


def admit(
    site: Site, tokens: Tokens, local_address: str, method: bytes, url: bytes, head: Headers
) -> Admitted:
    """Raises Refusal."""
    host, origin, authorization = (_single(head, name) for name in _SINGLE)
    if not site.has_host(host or "", local_address):
        raise Refusal(HTTPStatus.MISDIRECTED_REQUEST, "the request's Host is not among `hosts` under [http]")
    if origin is not None and not site.has_origin(origin, host or ""):
        raise Refusal(HTTPStatus.FORBIDDEN, "the request's Origin is not among `origins` under [http]")
    cors = _cors(origin) if origin else []
    try:
        path, _, query = url.decode("latin-1").partition("?")
        if (path := path.removesuffix("/")) not in (RPC_PATH, MCP_PATH):
            raise Refusal(HTTPStatus.NOT_FOUND, f"computerd serves {MCP_PATH} and {RPC_PATH}")
        if origin and method == b"OPTIONS":
            raise _preflight(head)
        token = _authenticate(tokens, authorization or "")
        return Admitted(token, path, cors, _workspace(token, query) if path == MCP_PATH else "")
    except Refusal as refusal:
        refusal.headers += cors
        raise


def bearer(head: Headers) -> str | None:
    scheme, _, text = b"".join(_values(head, b"authorization")).decode("latin-1").partition(" ")
    return text.strip() if scheme.lower() == "bearer" else None


def _values(head: Headers, wanted: bytes) -> list[bytes]:
    return [value for name, value in head if name == wanted]


def _single(head: Headers, name: bytes) -> str | None:
    values = _values(head, name)
    if len(values) > 1:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"the header {name.decode().title()} is repeated")
    return values[0].decode("latin-1") if values else None


def _cors(origin: str) -> Headers:
    return [
        (b"access-control-allow-origin", origin.encode("latin-1")),
        (b"access-control-expose-headers", b"Mcp-Session-Id, WWW-Authenticate"),
        (b"vary", b"Origin"),
    ]


def _preflight(head: Headers) -> Refusal:
    """A browser asks this before it sends a token."""
    return Refusal(
        HTTPStatus.OK,
        "",
        (b"access-control-allow-methods", b"GET, POST, DELETE"),
        (b"access-control-allow-headers", b", ".join(_values(head, b"access-control-request-headers"))),
        (b"access-control-max-age", b"600"),
    )


def _authenticate(tokens: Tokens, authorization: str) -> Token:
    scheme, _, text = authorization.partition(" ")
    if scheme.lower() != "bearer":
        challenge = b"www-authenticate", b"Bearer"
        raise Refusal(HTTPStatus.UNAUTHORIZED, "send the header `Authorization: Bearer TOKEN`", challenge)
    if not (token := tokens.find(text.strip())):
        challenge = b"www-authenticate", b'Bearer error="invalid_token"'
        raise Refusal(
            HTTPStatus.UNAUTHORIZED, "the token is wrong, has expired or has been revoked", challenge
        )
    return token


def _workspace(token: Token, query: str) -> str:
    if not query:
        return token.workspace or "default"
    try:
        [(key, name)] = parse_qsl(query, keep_blank_values=True, errors="strict")
        if key != "workspace" or not query.isascii():
            raise ValueError
        check_name(name, "workspace")
    except (ValueError, ComputerdError):
        message = "the only query is `?workspace=NAME`, with a name of 1 to 200 bytes, percent-encoded"
        raise Refusal(HTTPStatus.BAD_REQUEST, message) from None
    if token.workspace not in (None, name):
        raise Refusal(HTTPStatus.FORBIDDEN, "this token opens another workspace")
    return name
