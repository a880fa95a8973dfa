"""A client's connection, and the only holder of its capabilities.

The host program's collector may run on any thread, and a pycapnp object that is freed off the loop's thread
aborts the process. So nothing that a user can hold, a traceback included, leads to such an object.
`Workspace` and `Repl` name their capability by its route, and get plain data back.
"""

import asyncio
import contextlib
from typing import Any

from computerd import rpc
from computerd.errors import ComputerdError, Disconnected
from computerd.hosts.module import current_call
from computerd.rpc.wire import Wire

MAX_MESSAGE_BYTES = 1 << 30
MAX_CACHED = 4096
PARTING_SECONDS = 1
# Calls that each return a capability, from the bootstrap on: (method, result field, name or None).
Route = tuple[tuple[str, str, str | None], ...]

_open: dict["Link", tuple[rpc.Connection, dict[Route, rpc.Capability]]] = {}


class Link:
    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        connection = rpc.Connection(wire, max_message_bytes=MAX_MESSAGE_BYTES)
        _open[self] = connection, {(): connection.remote("computer.Computer")}
        self._cancelled_a_call = False

    @property
    def closed(self) -> bool:
        return self not in _open or _open[self][0].closed

    async def close(self) -> None:
        """A disconnection cancels no cell. So if we have cancelled one, the daemon must hear that first."""
        try:
            await asyncio.sleep(0)  # a task that was just cancelled has yet to notice
            if self._cancelled_a_call:
                with contextlib.suppress(TimeoutError, Disconnected):
                    async with asyncio.timeout(PARTING_SECONDS):
                        await self.round_trip()
        finally:
            _open.pop(self)[0].close()
            await self._wire.wait_closed()

    async def round_trip(self) -> None:
        """Returns once the daemon has read all that was sent before."""
        with contextlib.suppress(ComputerdError):  # a refusal is an answer too
            await self.call((), "status")

    async def call(self, route: Route, method: str, **params: Any) -> rpc.Fields:
        """The results. Raises ComputerdError for a `failure`, and Disconnected."""
        if self.closed:
            raise Disconnected(self._wire.farewell or "the connection to the daemon is closed")
        for name, value in params.items():
            if type(value) is str:
                require_text(value, name)
        try:
            results = await rpc.ask(self._capability(route), route[-1][1] if route else "", method, params)
        except asyncio.CancelledError:
            self._cancelled_a_call = True
            raise
        except rpc.RpcError as error:
            error.__traceback__ = None
            if self.closed or rpc.is_disconnection(error):
                why = self._wire.farewell or "the daemon went away"
                raise Disconnected(f"{why}; the request's outcome is unknown") from None
            raise ComputerdError("internal", str(error)) from None
        if "failure" in results:
            raise ComputerdError(results["failure"]["code"], results["failure"]["message"])
        return results

    def _capability(self, route: Route) -> rpc.Capability:
        """Calls are pipelined, so even a new capability costs no round trip.

        Inside a host function the capability names that function's call, so it is not cached.
        """
        cache = _open[self][1]
        caller = current_call() if route else None
        if caller is None and (cached := cache.get(route)) is not None:
            return cached
        method, result, name = route[-1]
        params = {} if name is None else {"name": name}
        if caller and method == "workspace":
            params["caller"] = caller.id
        capability = getattr(rpc.send(self._capability(route[:-1]), method, params), result)
        if caller is None:
            if len(cache) > MAX_CACHED:
                del cache[next(each for each in cache if each)]
            cache[route] = capability
        return capability


def require_text(text: str, what: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"the {what} must be a str, not {type(text).__name__}")
    try:
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError as error:
        escape = f"\\u{ord(text[error.start]):x}"
        raise ComputerdError("invalid", f"the {what} holds a lone surrogate; write it as {escape}") from None
    return text


def as_bytes(given: str | bytes, what: str) -> bytes:
    return given if isinstance(given, bytes) else require_text(given, what).encode()
