"""Changing and reading a workspace's grants."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from computerd.client.link import require_text
from computerd.client.tokens import WorkspaceTokens
from computerd.errors import ComputerdError


@dataclass(frozen=True)
class Granted:
    """What `grant` gave a workspace, and what the daemon's configuration gives it besides."""

    egress: list[str]
    container: bool
    headers: dict[str, list[str]]  # their names, by origin. No value can be read back
    limits: dict[str, int]
    configured_egress: list[str]
    configured_container: bool


class WorkspaceGrants(WorkspaceTokens):
    async def grant(
        self,
        *,
        egress: Iterable[str] | None = None,
        container: bool | None = None,
        headers: Mapping[str, Mapping[str, str]] | None = None,
        limits: Mapping[str, int] | None = None,
        add: bool = False,
    ) -> None:
        """Durable, and in force at once. Each argument replaces its earlier value, or with `add` extends it.

        `headers` are secrets by origin, which the daemon adds to each `fetch` and the code never sees.
        """
        grant: dict[str, Any] = {}
        if egress is not None:
            grant["egress"] = _texts(egress, "egress")
        if container is not None:
            grant["container"] = "on" if _flag(container) else "off"
        if headers is not None:
            grant["headers"] = [
                _header(origin, name, value)
                for origin, values in _mapping(headers, "headers").items()
                for name, value in _mapping(values, "an origin's headers").items()
            ]
        if limits is not None:
            grant["limits"] = [_limit(*each) for each in _mapping(limits, "limits").items()]
        await self._link.call(self._route, "grant", grant=grant, change="add" if add else "replace")

    async def revoke(
        self,
        *,
        egress: Iterable[str] = (),
        container: bool = False,
        headers: Iterable[str] | Mapping[str, Iterable[str]] = (),
        limits: Iterable[str] = (),
    ) -> None:
        """Take some grants away. `headers` lists origins, or gives the names of headers by origin."""
        names = headers if isinstance(headers, Mapping) else dict.fromkeys(_texts(headers, "headers"), ("",))
        grant = {
            "egress": _texts(egress, "egress"),
            "container": "off" if _flag(container) else "unchanged",
            "headers": [
                _header(origin, name, "")
                for origin in names
                for name in _texts(names[origin], "header names")
            ],
            "limits": [_limit(name, 0) for name in _texts(limits, "limits")],
        }
        await self._link.call(self._route, "grant", grant=grant, change="remove")

    async def revoke_all(self) -> None:
        """Leave only what the configuration grants. Tokens stay."""
        await self._link.call(self._route, "grant", change="clear")

    async def granted(self) -> Granted:
        answer = await self._link.call(self._route, "granted")
        own, configured = answer["grant"], answer["configured"]
        headers: dict[str, list[str]] = {}
        for header in own["headers"]:
            headers.setdefault(header["origin"], []).append(header["name"])
        return Granted(
            own["egress"],
            own["container"] == "on",
            headers,
            {each["name"]: each["value"] for each in own["limits"]},
            configured["egress"],
            configured["container"] == "on",
        )


def _texts(items: Iterable[str], what: str) -> list[str]:
    if isinstance(items, str):
        raise TypeError(f"{what} must be a list, not one str")
    return [require_text(each, f"items of {what}") for each in items]


def _mapping(given: Mapping[str, Any], what: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        raise TypeError(f"{what} must be a dict, not {type(given).__name__}")
    return given


def _flag(container: bool) -> bool:
    if not isinstance(container, bool):
        raise TypeError(f"container must be True or False, not {container!r}")
    return container


def _header(origin: str, name: str, value: str) -> dict[str, str]:
    return {
        "origin": require_text(origin, "origin"),
        "name": require_text(name, "header's name"),
        "value": require_text(value, "header's value"),
    }


def _limit(name: str, value: int) -> dict[str, Any]:
    if type(value) is not int or not 0 <= value < 1 << 64:
        raise ComputerdError("invalid", f"the limit {name} must be a whole number above zero, not {value!r}")
    return {"name": require_text(name, "limit's name"), "value": value}
