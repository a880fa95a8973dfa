"""A request to change a workspace's grants: checked, and then applied to what it has. No I/O."""

from collections.abc import Iterable, Sized
from dataclasses import dataclass, field
from typing import Self, TypeVar

from computerd.calls import egress, http_secrets
from computerd.config import Limits
from computerd.errors import ComputerdError
from computerd.protocol import credentials
from computerd.rpc import Fields
from computerd.session.granting import CEILINGS, WORKSPACE_LIMITS
from computerd.store.grants_file import Granted

K = TypeVar("K")
V = TypeVar("V")
MAX_ORIGINS = 1000
MAX_ORIGIN_CHARACTERS = 300
MAX_HEADERS = 100  # every response is searched for each
MAX_LIMIT = 1 << 53
MAX_MILLISECONDS = (1 << 32) - 1  # what the schema's timeouts hold
Headers = dict[tuple[str, str], tuple[str, str]]  # the name and value, by origin and name in lower case


@dataclass(frozen=True)
class GrantChange:
    """None stands for what the request leaves out."""

    how: str  # a `Grant.Change` of the schema
    egress: dict[str, None] | None
    container: bool | None
    headers: Headers | None = field(repr=False)
    limits: dict[str, int] | None

    @classmethod
    def read(cls, grant: Fields, how: str, ceilings: Limits) -> Self:
        origins, headers, limits = (grant.get(key) for key in ("egress", "headers", "limits"))
        _require_few(origins or (), headers or ())
        if how not in ("replace", "add", "remove", "clear"):
            raise ComputerdError("invalid", "this daemon knows no such change of a grant")
        removing = how == "remove"
        try:
            return cls(
                how,
                None if origins is None else dict.fromkeys(map(_origin, origins)),
                {"on": True, "off": False}.get(grant.get("container", "")),
                None if headers is None else _headers(headers, removing),
                None if limits is None else dict(_limit(each, removing, ceilings) for each in limits),
            )
        except ValueError as error:
            raise ComputerdError("invalid", credentials.hide(str(error))) from None

    def applied(self, own: Granted, configured: Granted) -> Granted:
        if self.how == "clear":
            return Granted()
        held: Headers = {
            (origin, name.lower()): (name, value)
            for origin, headers in own.headers.items()
            for name, value in headers.items()
        }
        given, container = self.headers, self.container
        if self.how == "remove":
            given = _with_whole_origins(given or {}, held)
            container = None if container is None else False
            if shared := set(map(_origin, configured.egress)).intersection(self.egress or ()):
                raise _configured(min(shared))
        if container is False and configured.container:
            raise _configured("the container")
        origins = self._merged(dict.fromkeys(own.egress), self.egress, "egress to")
        headers = self._merged(held, given, "header for")
        _require_few(origins, headers)
        by_origin: dict[str, dict[str, str]] = {}
        for (origin, _), (name, value) in headers.items():
            by_origin.setdefault(origin, {})[name] = value
        limits = self._merged(dict(own.limits), self.limits, "limit")
        return Granted(tuple(origins), own.container if container is None else container, by_origin, limits)

    def _merged(self, held: dict[K, V], given: dict[K, V] | None, what: str) -> dict[K, V]:
        if given is None:
            return held
        if self.how != "remove":
            return held | given if self.how == "add" else given
        for key in given:
            if key not in held:  # it may be a slip, and the grant that was meant would stay
                named = " named ".join(filter(None, key)) if isinstance(key, tuple) else key
                raise ComputerdError("notFound", f"the workspace was granted no {what} {named}")
        return {key: value for key, value in held.items() if key not in given}


def _require_few(origins: Sized, headers: Sized) -> None:
    if len(origins) > MAX_ORIGINS or len(headers) > MAX_HEADERS:
        most = f"{MAX_ORIGINS} origins and {MAX_HEADERS} headers"
        raise ComputerdError("invalid", f"a workspace can be granted at most {most}")


def _configured(what: str) -> ComputerdError:
    advice = "Remove it there, and run `computerd reload`"
    return ComputerdError("invalid", f"the daemon's configuration grants {what} to this workspace. {advice}")


def _origin(text: str) -> str:
    if len(text) > MAX_ORIGIN_CHARACTERS:
        raise ValueError(f"an origin has at most {MAX_ORIGIN_CHARACTERS} characters")
    egress.check_grant(text)
    return str(egress.Origin.of(text))


def _headers(entries: Iterable[Fields], removing: bool) -> Headers:
    headers: Headers = {}
    for entry in entries:
        origin, name, value = _origin(entry.get("origin", "")), entry.get("name", ""), entry.get("value", "")
        if name or not removing:
            http_secrets.check_name(name)
        if not removing:
            http_secrets.check_value(name, value)
            if (origin, name.lower()) in headers:
                raise ValueError(f"the header {name} is given twice for {origin}")
        headers[origin, name.lower()] = name, value
    return headers


def _with_whole_origins(given: Headers, held: Headers) -> Headers:
    """A header without a name stands for all that its origin has."""
    found = {key: header for key, header in held.items() if (key[0], "") in given}
    origins = {origin for origin, _ in found}
    return found | {key: header for key, header in given.items() if key[1] or key[0] not in origins}


def _limit(entry: Fields, removing: bool, ceilings: Limits) -> tuple[str, int]:
    name, value = entry.get("name", ""), entry["value"]
    if name not in WORKSPACE_LIMITS:
        problem = "is the same for the whole daemon" if name in Limits.__struct_fields__ else "is not a limit"
        raise ValueError(
            f"{name[:80]!r} {problem}. A workspace can have its own {', '.join(WORKSPACE_LIMITS)}"
        )
    most = MAX_MILLISECONDS if name.endswith("_ms") else MAX_LIMIT
    if name in CEILINGS:
        most = getattr(ceilings, name)
    if not removing and not 0 < value <= most:
        raise ValueError(f"the limit {name} must be from 1 to {most}, not {value}")
    return name, value
