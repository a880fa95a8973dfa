"""A workspace's capability at another daemon, and the calls that are under way there."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from computerd import rpc
from computerd.errors import ComputerdError
from computerd.ownership import NotHere
from computerd.server.forwarding.links import Link
from computerd.server.routing import Route, Step

# The failure of a call that did not start. Every later call through that capability gets it too.
MOVED = "moved"
COPIES = "upload", "download", "import", "export"
MAX_CAPABILITIES = 1024
MAX_SETBACKS = 2


@dataclass(slots=True, order=True)
class Passage:
    """A call, from its arrival to its answer."""

    serial: int
    request: rpc.Request = field(compare=False)
    route: Route = field(compare=False)
    is_prompt: bool = field(compare=False)
    arrived: float = field(compare=False)
    results: "asyncio.Future[rpc.Fields | None]" = field(compare=False)
    setback: ComputerdError | None = field(compare=False, default=None)  # why its start here came to nothing
    setbacks: int = field(compare=False, default=0)
    went_ahead: bool = field(compare=False, default=False)
    is_withdrawn: bool = field(compare=False, default=False)  # cancelled, which a disconnect is not

    @property
    def capabilities(self) -> set[str]:
        return {name for name, value in self.request.params.items() if rpc.is_capability(value)}

    @property
    def is_copy(self) -> bool:
        """Such a call lasts for as long as its client takes to send or read."""
        return self.request.method in COPIES

    def fail(self, error: Exception) -> None:
        if not self.results.done():
            self.results.set_exception(error)

    def may_start_again(self, error: ComputerdError) -> bool:
        """Not if the client may have seen a part of the call. After NotHere, no watcher or module has."""
        self.setbacks += 1
        unseen = {"watcher", "module"} if isinstance(error, NotHere) else set()
        return self.capabilities <= unseen and self.setbacks < MAX_SETBACKS and not self.results.done()


class Upstream:
    def __init__(self, link: Link, workspace: str, caller: str) -> None:
        self.link = link
        self._opening = Step("workspace", (("name", workspace), ("caller", caller)), "workspace")
        self._capabilities: dict[Route, rpc.Capability] = {}
        self._unanswered: set[int] = set()
        self._first_moved = 0

    @property
    def has_moved(self) -> bool:
        return bool(self._first_moved)

    @property
    def is_usable(self) -> bool:
        return not self._first_moved and self.link.is_usable

    @property
    def may_return_calls(self) -> bool:
        """Whether a call may still come back as `moved`. If so, later calls must not go elsewhere."""
        return any(serial > self._first_moved for serial in self._unanswered)

    async def prepare(self, passage: Passage) -> Any:
        """The request to `send`, or None if the link has ended."""
        try:
            with self.link.in_use():
                capability = await self._capability(passage.route)
                return await rpc.filled(capability, passage.request.method, passage.request.params)
        except (rpc.RpcError, AttributeError, ValueError) as error:
            if self.link.connection.closed or rpc.is_disconnection(error):
                return None
            raise ComputerdError("invalid", "the request is malformed") from None

    async def _capability(self, route: Route) -> rpc.Capability:
        """Follows a route. Each step is awaited, since a call pipelined on one could be overtaken."""
        if route not in self._capabilities:
            holder = await self._capability(route[:-1]) if route else self.link.remote
            method, params, result = route[-1] if route else self._opening
            results = await rpc.ask(holder, "narrowing", method, dict(params))
            if len(self._capabilities) >= MAX_CAPABILITIES:
                self._capabilities = {(): self._capabilities[()]}
            self._capabilities[route] = results[result]
        return self._capabilities[route]

    def send(self, passage: Passage, request: Any) -> Any:
        """The promise for `answer`. Call `forget` in the end."""
        self._unanswered.add(passage.serial)
        self.link.is_kept |= passage.request.method == "provide"
        self.link.begin_call()
        return request.send()

    async def answer(self, passage: Passage, promise: Any) -> rpc.Fields | None:
        """None if the call did not start, and has to be sent again."""
        request = passage.request
        try:
            results = await rpc.uncopied_results_of(promise, request.server.interface, request.method)
        except rpc.RpcError as error:
            what = "stopped answering" if rpc.is_disconnection(error) else "could not answer"
            lost = f"the workspace's owner, at {self.link.daemon.advertise}, {what}"
            raise ComputerdError("unknown", f"{lost}, so the request's outcome is unknown") from None
        finally:
            promise = None  # a traceback may keep this frame
        if "failure" in results and results["failure"].code == MOVED:
            self._first_moved = min(self._first_moved or passage.serial, passage.serial)
            return None
        return results

    def forget(self, serial: int, _: object) -> None:
        self._unanswered.remove(serial)
        self.link.end_call()
