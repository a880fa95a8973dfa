"""Host modules: what the bridge expects of one, and how Python functions become one.

The daemon runs configured functions with this code, and the client the ones that it provides.
"""

import contextlib
import contextvars
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from computerd.errors import GuestError
from computerd.hosts.threads import in_thread
from computerd.protocol.plain import NotPlain

DONE = object()


@dataclass(frozen=True, slots=True)
class HostCall:
    id: str  # names this one call for ever, so it can serve as an idempotency key
    deadline: float  # seconds since 1970
    workspace: str = ""  # whose code makes the call


class Wait(Exception):
    """Raise it in a host function whose answer comes later, by `Workspace.respond` with the call's id."""

    def __init__(self, reason: str = "") -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True, slots=True)
class HostFunction:
    name: str
    signature: str = ""
    doc: str = ""
    yields: bool = False
    approve: bool = False  # each call waits for a person


class Stream(Protocol):
    may_change_answer: bool  # as for a HostModule

    async def next(self, call: HostCall) -> Any:
        """The next item, or DONE."""

    async def close(self) -> None: ...


class HostModule(Protocol):
    functions: Mapping[str, HostFunction]
    may_change_answer: bool  # the module may change a value after returning it, so copy that at once
    call_timeout_ms: int | None  # in place of the limit of that name

    async def call(self, function: str, args: list[Any], call: HostCall) -> Any:
        """A value, or a Stream from a function that yields. Cancellation aborts it."""


_current: contextvars.ContextVar[HostCall | None] = contextvars.ContextVar("computerd_call", default=None)


def current_call() -> HostCall | None:
    """Inside a host function, the call that it is answering."""
    return _current.get()


@contextlib.contextmanager
def answering(call_id: str) -> Iterator[None]:
    """A function may start a task that later answers its waiting call. That task acts for no cell."""
    call = _current.get()
    mark = _current.set(None if call and call.id == call_id else call)
    try:
        yield
    finally:
        _current.reset(mark)


def guest_error(error: BaseException) -> GuestError:
    """What the guest is told of an exception: never a traceback."""
    if isinstance(error, GuestError):
        return error
    if isinstance(error, NotPlain):
        return GuestError(str(error), name="TypeError", code="ERR_NOT_PLAIN_DATA")
    code, path = getattr(error, "code", None), getattr(error, "path", None)
    return GuestError(
        # The text of a KeyError is only the key.
        f"{type(error).__name__}: {error}" if isinstance(error, KeyError) or not str(error) else str(error),
        code=str(code) if isinstance(code, str | int) else None,
        path=path if isinstance(path, str) else None,
    )


class PythonModule:
    """Run each call in a task of its own: `current_call` is kept in the task's context."""

    may_change_answer = True

    def __init__(
        self,
        functions: Mapping[str, Callable[..., Any]],
        approve: Iterable[str] = (),
        call_timeout_ms: int | None = None,
    ) -> None:
        if not isinstance(functions, Mapping) or not all(
            isinstance(name, str) and callable(function) for name, function in functions.items()
        ):
            raise TypeError("a host module is a mapping of names to functions")
        if isinstance(approve, str):
            raise TypeError(f"`approve` is a list of names, such as [{approve!r}]")
        approve = set(approve)
        if unknown := approve - functions.keys():
            raise ValueError(f"`approve` names {min(map(repr, unknown))}, which is no function of the module")
        if call_timeout_ms is not None and not 1 <= call_timeout_ms < 1 << 32:
            raise ValueError("call_timeout_ms must be positive, or None for the daemon's default")
        self.call_timeout_ms = call_timeout_ms and int(call_timeout_ms)
        self._bodies = dict(functions)
        self._on_loop = {name for name, body in functions.items() if inspect.iscoroutinefunction(body)}
        self.functions: Mapping[str, HostFunction] = {
            name: _describe(name, body, name in approve) for name, body in functions.items()
        }

    async def call(self, function: str, args: list[Any], call: HostCall) -> Any:
        _current.set(call)
        body = self._bodies[function]
        if function in self._on_loop:
            return await body(*args)
        if self.functions[function].yields:
            return _Generator(body(*args))
        result = await in_thread(body, *args)
        return await result if inspect.isawaitable(result) else result


class _Generator:
    may_change_answer = True

    def __init__(self, generator: Any) -> None:
        self._generator = generator

    async def next(self, call: HostCall) -> Any:
        _current.set(call)
        if inspect.isasyncgen(self._generator):
            return await anext(self._generator, DONE)
        return await in_thread(next, self._generator, DONE)

    async def close(self) -> None:
        if inspect.isasyncgen(self._generator):
            await self._generator.aclose()
        else:
            await in_thread(self._generator.close)


def _describe(name: str, body: Callable[..., Any], approve: bool) -> HostFunction:
    try:
        signature = str(inspect.signature(body))
    except ValueError:  # some builtins have none
        signature = "(...args)"
    yields = inspect.isasyncgenfunction(body) or inspect.isgeneratorfunction(body)
    return HostFunction(name, signature, inspect.getdoc(body) or "", yields, approve)
