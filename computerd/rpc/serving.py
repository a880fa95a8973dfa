"""Serving a capability. No method outlives its cancellation, or reads parameters that have been freed."""

import asyncio
import functools
import logging
from collections.abc import Callable, Coroutine
from types import CoroutineType
from typing import Any, NamedTuple, TypeAlias

import capnp

from computerd.errors import ComputerdError
from computerd.protocol import records
from computerd.rpc.calling import RpcError
from computerd.rpc.loading import interface_named
from computerd.rpc.structs import Fields, Filling, Reading, Shape
from computerd.tasks import Tasks

_log = logging.getLogger("computerd.rpc")
Results: TypeAlias = Fields | asyncio.Future[Fields | None] | None
_MALFORMED = UnicodeDecodeError, RuntimeError, RpcError


class IncomingCall:
    """A call that has arrived. `Server.answer` takes it through its steps.

    Lists may be long, so they are copied in separate steps, which pause for the loop's other work.
    """

    __slots__ = ("_handler", "_server", "context", "method", "params")

    def __init__(
        self, server: "Server", method: str, handler: Callable[..., Any], shape: Shape, context: Any
    ) -> None:
        self._server = server
        self.method = method
        self._handler = handler
        try:
            self.params = Reading(context.params, shape)
        except _MALFORMED as error:
            raise _malformed_request(error) from None
        self.context = context

    async def read_lists(self) -> None:
        try:
            await self.params.finish()
        except _MALFORMED as error:
            raise _malformed_request(error) from None

    def start(self) -> Results:
        fields, self.params.fields = self.params.fields, {}
        return _start(self._server, self._handler, fields)

    def detach(self) -> "Request":
        """In place of `start`, for a call that may be carried out later, or elsewhere."""
        fields, self.params.fields = self.params.fields, {}
        return Request(self._server, self.method, fields, self._handler)

    def fill(self, results: Fields) -> Filling:
        return Filling(self.context.results, results)

    async def fill_lists(self, filling: Filling, results: Fields) -> None:
        try:
            await filling.finish()
        except ComputerdError:
            for name in results:
                self.context.results.disown(name)
            raise


class Request(NamedTuple):
    server: "Server"
    method: str
    params: Fields
    handler: Callable[..., Any]

    def start(self) -> Results:
        return _start(self.server, self.handler, self.params)


def _start(server: "Server", handler: Callable[..., Any], params: Fields) -> Results:
    results = handler(server, **params)
    return to_its_end(server.tasks, results) if type(results) is CoroutineType else results


def to_its_end(tasks: Tasks, work: Coroutine[Any, Any, Any]) -> "asyncio.Future[Any]":
    """Start `work`, which goes on if the returned future is cancelled. Only a fault in it is then logged."""

    def note_outcome(task: "asyncio.Task[Any]") -> None:
        error = None if task.cancelled() else task.exception()
        if error and results.cancelled() and not isinstance(error, ComputerdError):
            log_fault(error)

    results = asyncio.shield(task := tasks.spawn(work))
    task.add_done_callback(note_outcome)
    return results


def _malformed_request(error: Exception) -> ComputerdError:
    return ComputerdError("invalid", f"the request is malformed: {error}")


class Server(capnp.lib.capnp._DynamicCapabilityServer):  # type: ignore[misc]
    interface: str  # such as "computer.Repl"

    @property
    def schema(self) -> Any:
        return interface_named(self.interface)

    @functools.cached_property
    def tasks(self) -> Tasks:
        return Tasks()

    async def answer(self, call: IncomingCall) -> None:
        """Override this to decide when the steps of a call run. It must let a cancellation through."""
        if call.params.left:
            await call.read_lists()
        results = call.start()
        if isinstance(results, asyncio.Future):
            results = await results
        if (filling := call.fill(results or {})).left:  # capnp-es cannot read results that were never made
            await call.fill_lists(filling, results or {})


def method(handler: Callable[..., Any]) -> Any:
    """Serve `handler` as the RPC method `NAME`, when it is defined as `NAME_context`.

    It gets a copy of the parameters as keywords; absent text, data, structs and capabilities are
    left out. It returns the result fields, or a future or a coroutine for them. A coroutine runs
    to its end even if the call is cancelled; a future is cancelled with it. A ComputerdError becomes
    the `failure` result.
    """
    shape, name = Shape(), handler.__name__.removesuffix("_context")

    async def serve(self: Server, context: Any) -> None:
        call = None
        try:
            await self.answer(call := IncomingCall(self, name, handler, shape, context))
        except Exception as error:
            _fail(context, error)
        finally:
            context = None  # a traceback may keep this frame
            if call:
                call.context = None

    return functools.wraps(handler)(serve)


def log_fault(error: BaseException) -> None:
    _log.error("internal fault", exc_info=error)


class _Refused(RuntimeError):
    """How a method with no `failure` result refuses a call."""


def on_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """If a call is refused just as its caller leaves, pycapnp reports that to the loop. It is harmless."""
    if not isinstance(context.get("exception"), _Refused):
        loop.default_exception_handler(context)


def _fail(context: Any, error: Exception) -> None:
    if not isinstance(error, ComputerdError):
        log_fault(error)
        error = ComputerdError("internal", "the request met a fault, which has been logged")
    # A lone surrogate in the text would leave the call unanswered.
    message = records.well_formed(error.message)
    if "failure" not in context.results.schema.fieldnames:
        raise _Refused(message) from None
    context.results.failure = {"code": error.code, "message": message}
