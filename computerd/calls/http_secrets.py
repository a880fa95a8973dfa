"""The headers that the daemon adds to a workspace's requests, and keeping them out of what comes back."""

import base64
import binascii
import re
from collections.abc import Iterator, Mapping

import msgspec

from computerd import fairness
from computerd.calls.egress import Origin
from computerd.calls.http_messages import HEADER_VALUE, TOKEN, TRANSPORT_HEADERS, Request, Response
from computerd.protocol import credentials
from computerd.protocol.known_secrets import SHORTEST, KnownSecrets

MAX_VALUE_BYTES = 8192
# With these, an echo could come in slices or in a coding that the daemon cannot search.
_SHAPING_HEADERS = {"accept-encoding", "range", "if-range"}
# With these, a proxy at the origin could pass the request to another server.
_ROUTING_HEADERS = re.compile(r"forwarded|x-(forwarded-.*|host|http-host-override|(original|rewrite)-.*)")
_SCHEME = re.compile(r"\A[A-Za-z-]{1,20} +")
_PART = re.compile(r"""(?:[\w.-]+=(?=[^=\s;,]))?"?([^\s;,"]+)""")  # a word, or the value of a pair


def check_name(name: str) -> None:
    """Raises ValueError. A malformed name is not quoted, since it may hold the value."""
    if not TOKEN.fullmatch(name) or len(name) > MAX_VALUE_BYTES:
        raise ValueError("a header's name is one word such as Authorization, with no colon or space")
    if name.lower() in TRANSPORT_HEADERS | _SHAPING_HEADERS:
        raise ValueError(f"the header {name} is the daemon's to set")


def check_value(name: str, value: str) -> None:
    if not 0 < len(value) <= MAX_VALUE_BYTES or not HEADER_VALUE.fullmatch(value) or value != value.strip():
        rule = f"1 to {MAX_VALUE_BYTES} printable ASCII characters, with no line break and no space at an end"
        raise ValueError(f"the header {name} needs a value of {rule}")


class SecretHeaders:
    def __init__(self, by_origin: Mapping[str, Mapping[str, str]]) -> None:
        self._by_origin = by_origin
        self._known = KnownSecrets(
            secret
            for headers in by_origin.values()
            for name, value in headers.items()
            if not credentials.is_harmless_header(name)
            for secret in _secrets_in(value)
        )

    def are_for(self, origin: Origin) -> bool:
        return str(origin) in self._by_origin

    def added_to(self, request: Request, origin: Origin) -> Request:
        """A copy, to be sent to `origin`. A redirect starts from the request without them."""
        if not (granted := self._by_origin.get(str(origin))):
            return request
        taken = {*map(_as_servers_read, granted), *_SHAPING_HEADERS}
        kept = [
            header
            for header in request.headers
            if (name := _as_servers_read(header[0])) not in taken and not _ROUTING_HEADERS.fullmatch(name)
        ]
        return msgspec.structs.replace(request, headers=[*kept, *granted.items()])

    async def hidden_in(self, response: Response) -> Response:
        """Those of every origin, since one server may show what another was sent."""
        if not self._known:
            return response
        size = len(response.body) + sum(len(name) + len(value) for name, value in response.headers)
        return await fairness.run(self._known.cost(size), self._hide, response)

    def _hide(self, response: Response) -> Response:
        def hide(text: str) -> str:
            return self._known.hide(text.encode("latin-1")).decode("latin-1")

        headers = response.headers
        if hide(head := "\n".join(map("\n".join, headers))) != head:
            headers = [(name, hide(value)) for name, value in headers if hide(name) == name]
        if (body := self._known.hide(response.body)) is not response.body:
            headers = [
                (name, str(len(body)) if name == "content-length" else value) for name, value in headers
            ]
        return Response(response.status, hide(response.reason), headers, body)


def _as_servers_read(name: str) -> str:
    """To a CGI or WSGI server, X_Api_Key is X-Api-Key."""
    return re.sub(r"[^a-z0-9]", "-", name.lower())


def _secrets_in(value: str) -> Iterator[str]:
    """A server may echo only a part: the key after `Bearer`, one cookie, or the password in `Basic`."""
    rest = _SCHEME.sub("", value)
    yield from (value, rest, *_PART.findall(rest))
    if value.lower().startswith("basic "):
        try:
            pair = base64.b64decode(rest).decode()
        except (binascii.Error, UnicodeDecodeError):
            return
        user, _, password = pair.partition(":")
        yield from (pair, password if len(password) >= SHORTEST else user)  # or the key is given as the user
