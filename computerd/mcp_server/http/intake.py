"""Reads a POST's body as one JSON-RPC message, within a budget for all that a token has under way."""

from typing import Any, Literal

import msgspec
from mcp import types
from starlette.requests import ClientDisconnect, Request

from computerd import fairness

MAX_BODY_BYTES = 16 << 20
MAX_VALUES = 100_000
VALUE_BYTES = 200  # what each decoded value counts
MAX_HELD_BYTES = 256 << 20
REQUEST_BYTES = 128 << 10  # what each counts besides its body, so that their number is bounded too


class Rejected(Exception):
    def __init__(
        self, status: int, message: str, code: int = types.INVALID_REQUEST, data: Any = None
    ) -> None:
        self.status = status
        self.error = types.ErrorData(code=code, message=message, data=data)


class ErrorObject(msgspec.Struct):
    code: int
    message: str


class Message(msgspec.Struct):
    """A request has an id and a method, a notification only a method, and a response only an id."""

    jsonrpc: Literal["2.0"]
    id: int | str | msgspec.UnsetType = msgspec.UNSET
    method: str | None = None
    params: dict[str, Any] | None = None
    result: dict[str, Any] | None = None
    error: ErrorObject | None = None


class Budget:
    held_bytes = 0


class Intake:
    """One request's share of a budget, which it holds until it is closed."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._taken = self.body_bytes = 0

    def _take(self, size: int) -> None:
        if self._budget.held_bytes + size > MAX_HELD_BYTES:
            raise Rejected(429, "This token has too many requests under way")
        self._budget.held_bytes += size
        self._taken += size

    def close(self) -> None:
        self._budget.held_bytes -= self._taken

    async def read(self, request: Request) -> Message:
        """Raises Rejected."""
        _require_fit(int(request.headers.get("content-length", 0)))
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise Rejected(415, "The Content-Type must be application/json")
        self._take(REQUEST_BYTES)
        body = bytearray()
        try:
            async for piece in request.stream():
                self._take(len(piece))
                body += piece
                _require_fit(len(body))
        except ClientDisconnect:
            raise Rejected(400, "The body was cut off") from None
        self.body_bytes = len(body)
        if (values := await fairness.run(len(body), _most_values, body)) > MAX_VALUES:
            raise Rejected(413, f"A request may have {MAX_VALUES} JSON values")
        self._take(values * VALUE_BYTES)
        return _decode(body)


def _most_values(body: bytearray) -> int:
    """An upper bound, found without decoding, since decoded `{},` takes 25 times its length in memory."""
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    if (strings := unescaped.count(b'"') // 2) > 2 * MAX_VALUES:
        return strings
    structure = b"".join(unescaped.split(b'"')[::2])
    return sum(map(structure.count, b"{[,"))


def _require_fit(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise Rejected(413, f"A request may have {MAX_BODY_BYTES} bytes")


def _decode(body: bytearray) -> Message:
    try:
        message = msgspec.json.decode(body, type=Message)
    except msgspec.ValidationError as error:
        raise Rejected(400, f"The body must be one JSON-RPC message: {error}") from None
    except (ValueError, RecursionError) as error:
        raise Rejected(400, f"The body is not JSON: {error}", types.PARSE_ERROR) from None
    if message.method is None and (message.result is None) == (message.error is None):
        raise Rejected(400, "The body must be one JSON-RPC message: it needs a method, a result or an error")
    return message
