"""An event loop that runs only when it is pumped.

The isolate is a synchronous program: it can block in `readFileSync`, and fork between pumps.
asyncio's loops can do neither, and pycapnp needs very little of one.
"""

import asyncio
import select
from collections import deque
from collections.abc import Callable, Coroutine
from contextvars import Context
from typing import Any

from computerd.rpc.polling import Polling


class Callback:
    __slots__ = ("args", "function")

    def __init__(self, function: Callable[..., object], args: tuple[Any, ...]) -> None:
        self.function: Callable[..., object] | None = function
        self.args = args

    def cancel(self) -> None:
        self.function = None


class PumpedLoop:
    def __init__(self) -> None:
        self._ready: deque[Callback] = deque()
        self._poll = select.poll()  # an epoll set would be shared with every fork
        self._polling = Polling()
        self._readers: dict[int, Callable[[], object]] = {}
        self._writers: dict[int, Callable[[], object]] = {}

    def install(self) -> None:
        """Also needed after a fork: asyncio ties the running loop to a process id."""
        asyncio._set_running_loop(self)  # type: ignore[arg-type]

    def pump(self, timeout: float | None, *, expects_answer: bool = False) -> None:
        """Send what is pending, wait once for the sockets, and handle all that arrived."""
        self.settle()
        ready = None
        if expects_answer and self._polling.begin():
            while not (ready := self._poll.poll(0)) and self._polling.may_go_on():
                pass
        for fd, events in ready or self._poll.poll(None if timeout is None else max(timeout, 0) * 1000):
            if events & select.POLLOUT and fd in self._writers:
                self._writers[fd]()
            if events & ~select.POLLOUT and fd in self._readers:
                self._readers[fd]()
        self.settle()

    def result_of(self, call: Any) -> Any:
        """Block until the daemon has answered this call."""
        answer = next(call.__await__())
        while not answer.done():
            self.pump(None)
        return answer.result()

    def settle(self) -> None:
        ready = self._ready
        while ready:
            callback = ready.popleft()
            if callback.function is not None:
                callback.function(*callback.args)

    def call_soon(
        self, function: Callable[..., object], *args: Any, context: Context | None = None
    ) -> Callback:
        self._ready.append(callback := Callback(function, args))
        return callback

    def create_future(self) -> "asyncio.Future[Any]":
        return asyncio.Future(loop=self)  # type: ignore[arg-type]

    def create_task(self, work: Coroutine[Any, Any, Any], **_: object) -> "asyncio.Task[Any]":
        return asyncio.Task(work, loop=self)  # type: ignore[arg-type]

    def add_reader(self, fd: int, function: Callable[[], object]) -> None:
        self._readers[fd] = function
        self._watch(fd)

    def add_writer(self, fd: int, function: Callable[[], object]) -> None:
        self._writers[fd] = function
        self._watch(fd)

    def remove_reader(self, fd: int) -> None:
        if self._readers.pop(fd, None):
            self._watch(fd)

    def remove_writer(self, fd: int) -> None:
        if self._writers.pop(fd, None):
            self._watch(fd)

    def _watch(self, fd: int) -> None:
        events = select.POLLIN * (fd in self._readers) | select.POLLOUT * (fd in self._writers)
        if events:
            self._poll.register(fd, events)
        else:
            self._poll.unregister(fd)

    def get_debug(self) -> bool:
        return False

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """Only about calls to a daemon that has gone."""
