"""The one module that imports pycapnp, and so the one that knows how it can kill a process.

1. Its objects must be freed on the loop's thread, so they stay out of reference cycles wherever the
   collector may run on another thread.
2. A server method must not outlive its cancellation: `method` runs the work elsewhere.
3. A call's parameters are freed when it ends: `method` copies them on entry.
"""

import asyncio
import contextlib
import functools
import logging
import socket
import threading
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Coroutine
from pathlib import Path
from types import CoroutineType
from typing import Any, NamedTuple, TypeAlias

import capnp

from computerd.errors import ComputerdError
from computerd.protocol import records
from computerd.rpc.structs import Filling, Reading, Shape
from computerd.rpc.transport import Transport
from computerd.rpc.wire import SocketWire, Wire
from computerd.tasks import Tasks

SCHEMAS = Path(__file__).parent.parent / "schemas"
Capability = Any
Fields = dict[str, Any]
RpcError: type[Exception] = capnp.KjException

_log = logging.getLogger(__name__)
_loading = threading.Lock()
_result_shapes: defaultdict[tuple[str, str], Shape] = defaultdict(Shape)
_loop_users: dict[asyncio.AbstractEventLoop, tuple[int, Any]] = {}


def schema(name: str) -> Any:
    with _loading:  # a second thread's copy would be freed while in use
        return _load(name)


@functools.cache
def _load(name: str) -> Any:
    # A parser of our own: the global one refuses a schema that the host program has loaded too.
    return capnp.SchemaParser().load(str((SCHEMAS / f"{name}.capnp").resolve()))


@contextlib.asynccontextmanager
async def running() -> AsyncIterator[None]:
    """Keep the KJ loop running. Users on one asyncio loop share it, and may leave in any order."""
    loop = asyncio.get_running_loop()
    users, kj_loop = _loop_users.get(loop, (0, None))
    if not users and not hasattr(loop, "_kj_loop"):  # else the host program runs its own
        kj_loop = capnp.kj_loop()
        await kj_loop.__aenter__()
    _loop_users[loop] = users + 1, kj_loop
    try:
        yield
    finally:
        users, kj_loop = _loop_users.pop(loop)
        if users > 1:
            _loop_users[loop] = users - 1, kj_loop
        elif kj_loop is not None:
            await kj_loop.__aexit__(None, None, None)


def send(capability: Capability, method: str, params: Fields) -> Any:
    """Start a call. Unlike an attribute call, this allows a parameter called `name`."""
    return capability._send_helper(method, None, None, params)


async def send_long(capability: Capability, method: str, params: Fields) -> Any:
    """Like `send`, for parameters with `Rows`, a `Deferred` or long lists. Others may overtake it."""
    return (await filled(capability, method, params)).send()


async def filled(capability: Capability, method: str, params: Fields) -> Any:
    """A call that is ready to `send()`."""
    request = capability._request(method)
    await Filling(request, params).finish()
    return request


async def results_of(promise: Any, interface: str, method: str) -> Fields:
    """Wait for a call, and copy its results. Raises RpcError. `interface` tells like-named methods apart."""
    try:
        results = Reading(await promise, _result_shapes[interface, method])
        if results.left:
            await results.finish()
        return results.fields
    except UnicodeDecodeError as error:
        raise RpcError(f"the answer is malformed: {error}") from None
    finally:
        del promise  # a traceback may keep this frame


async def uncopied_results_of(promise: Any, interface: str, method: str) -> Fields:
    """Like `results_of`, for passing them on: structs and lists stay in their message."""
    try:
        response, shape = await promise, _result_shapes[interface, method]
        return {name: response._get(name) for name in shape.present_in(response)}
    finally:
        promise = response = None  # a traceback may keep this frame


def is_disconnection(error: Exception) -> bool:
    return getattr(error, "type", "") == "DISCONNECTED"


def is_capability(value: object) -> bool:
    return isinstance(value, capnp.lib.capnp._DynamicCapabilityClient)


def ask(capability: Capability, interface: str, method: str, params: Fields) -> Coroutine[Any, Any, Fields]:
    return results_of(send(capability, method, params), interface, method)


Results: TypeAlias = Fields | asyncio.Future[Fields | None] | None
_MALFORMED = UnicodeDecodeError, RuntimeError, RpcError


class IncomingCall:
    """Its steps are `read_lists` if `params.left`, `start`, `fill`, and `fill_lists` if anything is left."""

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
    """Cancelling the future leaves the work running. A refusal that then has nobody to go to is no fault."""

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
        return _interface(self.interface)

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


@functools.cache
def _interface(name: str) -> Any:
    file, *path = name.split(".")
    return functools.reduce(getattr, path, schema(file)).schema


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
    """pycapnp reports a refusal whose caller has just gone as an error. It is none."""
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


class Connection:
    """One socket or other wire. It serves `bootstrap` if given; else `remote` gives the other end's."""

    def __init__(
        self,
        wire: socket.socket | Wire,
        *,
        max_message_bytes: int,
        bootstrap: Server | None = None,
        on_close: Callable[[], None] = lambda: None,
        max_backlog: int | None = None,
    ) -> None:
        streams: list[Any] = []
        # The public constructors insist on one of asyncio's own transports.
        protocol = capnp.AsyncIoStream._connect(streams.append)
        wire = wire if isinstance(wire, Wire) else SocketWire(wire)
        self.transport = Transport(wire, protocol, on_close, max_backlog)
        protocol.connection_made(self.transport)
        options = {"traversal_limit_in_words": max_message_bytes // 8}
        if bootstrap is None:
            self._system = capnp.TwoPartyClient(streams.pop(), **options)
        else:
            self._system = capnp.TwoPartyServer(streams.pop(), bootstrap=bootstrap, **options)
        # After a protocol error pycapnp stops reading, but leaves the socket open.
        self._ended = asyncio.ensure_future(self._system.on_disconnect())
        self._ended.add_done_callback(self._on_end)

    def _on_end(self, ended: "asyncio.Future[None]") -> None:
        if not ended.cancelled():
            ended.exception()
            self.close()

    def remote(self, interface: str) -> Capability:
        return self._system.bootstrap().cast_as(_interface(interface))

    @property
    def closed(self) -> bool:
        return self.transport.is_closing()

    def close(self) -> None:
        self.transport.close()
        if self._system is not None:
            system, self._system = self._system, None
            self._ended.kjpromise.cancel()
            self._ended.cancel()
            system.close()
