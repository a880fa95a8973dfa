"""The headers that the daemon adds to a workspace's requests, and keeping them out of what comes back."""

import re
from collections.abc import Mapping

import msgspec

from computerd import fairness
from computerd.calls.egress import Origin
from computerd.calls.http_messages import HEADER_VALUE, TOKEN, TRANSPORT_HEADERS, Request, Response, failure
from computerd.protocol import header_secrets

MAX_VALUE_BYTES = 8192
ADVICE = "Grant a longer, random value. If it is no secret, revoke it and let the code send the header"
# With these, an echo could come in slices or in a coding that the daemon cannot search.
_SHAPING_HEADERS = {"accept-encoding", "range", "if-range"}
# With these, a proxy at the origin could pass the request to another server.
_ROUTING_HEADERS = re.compile(r"forwarded|x-(forwarded-.*|host|http-host-override|(original|rewrite)-.*)")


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
        secret = {
            origin: {
                name: value for name, value in headers.items() if not header_secrets.is_setting(name, value)
            }
            for origin, headers in by_origin.items()
        }
        self._known = header_secrets.to_hide(value for each in secret.values() for value in each.values())
        self._ordinary = {
            origin: {
                name: found for name in each if (found := header_secrets.to_refuse([(name, each[name])]))
            }
            for origin, each in secret.items()
        }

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

    async def hidden_in(self, response: Response, origin: Origin) -> Response:
        """The keys of all origins are hidden, since one server may show what another was sent."""
        size = len(response.body) + sum(len(name) + len(value) for name, value in response.headers)
        if self._known:
            response = await fairness.run(self._known.cost(size), self._hide, response)
        for name, ordinary in self._ordinary.get(str(origin), {}).items():
            head = "\n".join([response.reason, *map("\n".join, response.headers)]).encode("latin-1")
            for part in head, response.body:
                if await fairness.run(ordinary.cost(len(part)), ordinary.are_in, part):
                    why = f"the response holds the value of the granted header {name}, which is too ordinary"
                    raise failure(f"{why} to hide without spoiling data. {ADVICE}", "ERR_FETCH_SECRET_ECHOED")
        return response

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
