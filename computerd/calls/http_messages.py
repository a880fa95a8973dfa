"""What `fetch` and its transport pass between them."""

import re
from typing import Literal

import msgspec

from computerd.calls.egress import Origin
from computerd.errors import GuestError

TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
HEADER_VALUE = re.compile(r"[\t -~]*")
# These frame or route a message, so only the transport sets them.
TRANSPORT_HEADERS = {
    *("host", "content-length", "transfer-encoding", "trailer", "te", "expect"),
    *("connection", "keep-alive", "upgrade", "proxy-connection", "proxy-authorization"),
}
_REDIRECT_STATUSES = {301, 302, 303, 307, 308}


class Request(msgspec.Struct, forbid_unknown_fields=True):
    url: str
    method: str = "GET"
    headers: list[tuple[str, str]] = []
    body: bytes | None = None
    redirect: Literal["follow", "error", "manual"] = "follow"


class Response(msgspec.Struct):
    status: int
    reason: str
    headers: list[tuple[str, str]]  # names in lower case
    body: bytes

    def location(self) -> str | None:
        """Where this redirects to, if it does."""
        if self.status not in _REDIRECT_STATUSES:
            return None
        return next((value for name, value in self.headers if name == "location"), None)


class Refused(Exception):
    """The grants lack `origin`."""

    def __init__(self, reason: str, origin: Origin) -> None:
        super().__init__(reason)
        self.origin = origin


def failure(reason: str, code: str) -> GuestError:
    return GuestError(f"fetch failed: {reason}", name="TypeError", code=code)


def too_large(max_bytes: int) -> GuestError:
    return failure(f"the response is over {max_bytes} bytes (max_payload_bytes)", "ERR_FETCH_TOO_LARGE")
