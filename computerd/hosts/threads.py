"""Threads for plain host functions, which may block.

`run_in_executor` cannot stop a function, and it wakes a thread for each call, which costs more than most
functions do. Here one thread takes all the calls of a burst. If it blocks, the rest get threads of their own.
"""

import asyncio
import collections
import contextlib
import contextvars
import ctypes
import os
import queue
import threading
from collections.abc import Callable
from typing import Any

MAX_THREADS = 256
PATIENCE_SECONDS = 0.001  # for which a call may wait behind another


class _Call:
    def __init__(self, body: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self._body = body
        self._args = args
        self._context = contextvars.copy_context()
        self._lock = threading.Lock()
        self._thread: int | None = None
        self._aborted = False
        self.loop = asyncio.get_running_loop()
        self.outcome: asyncio.Future[tuple[Any, BaseException | None]] = self.loop.create_future()

    def run(self) -> None:
        value = error = None
        try:
            try:
                with self._lock:
                    self._thread = None if self._aborted else threading.get_ident()
                if self._thread:
                    value = self._context.run(self._body, *self._args)
            finally:
                with self._lock:  # no abort is sent after this, and one just sent lands in the outer `try`
                    self._thread = None
        except BaseException as raised:
            error = raised
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self.loop.call_soon_threadsafe(self._finish, value, error)

    def _finish(self, value: Any, error: BaseException | None) -> None:
        if not self.outcome.done():
            self.outcome.set_result((value, error))

    def abort(self) -> None:
        with self._lock:
            self._aborted = True
            if self._thread:
                raise_in_thread = ctypes.pythonapi.PyThreadState_SetAsyncExc
                raise_in_thread(ctypes.c_ulong(self._thread), ctypes.py_object(asyncio.CancelledError))


class _Threads:
    def __init__(self) -> None:
        self._calls: collections.deque[_Call] = collections.deque()
        self._idle: list[queue.SimpleQueue[None]] = []  # each thread sleeps on a queue of its own
        self._count = 0
        self._impatient_loop: asyncio.AbstractEventLoop | None = None  # on which `_wake_all` is due

    def submit(self, call: _Call) -> None:
        self._calls.append(call)
        if len(self._calls) <= 1:
            self._wake_one()
        elif self._impatient_loop is not call.loop:
            self._impatient_loop = call.loop
            call.loop.call_later(PATIENCE_SECONDS, self._wake_all)

    def _wake_all(self) -> None:
        self._impatient_loop = None
        for _ in range(len(self._calls)):
            self._wake_one()

    def _wake_one(self) -> None:
        try:
            self._idle.pop().put(None)
        except IndexError:
            if self._count < MAX_THREADS:
                threading.Thread(target=self._work, name="computerd-host", daemon=True).start()
                self._count += 1

    def _work(self) -> None:
        alarm: queue.SimpleQueue[None] = queue.SimpleQueue()
        while True:
            try:
                while True:
                    self._calls.popleft().run()
            except IndexError:
                self._idle.append(alarm)
                if self._calls:  # one came while this thread counted as busy
                    self._wake_one()
                alarm.get()


_threads = _Threads()
os.register_at_fork(after_in_child=_threads.__init__)  # type: ignore[misc]  # a fork has none of the threads


async def in_thread(body: Callable[..., Any], *args: Any) -> Any:
    """If this is cancelled, the function stops at its next line of Python."""
    call = _Call(body, args)
    try:
        _threads.submit(call)
        value, error = await call.outcome
    except BaseException:  # also if no thread could be started: a call that has failed must not run later
        call.abort()
        raise
    if error is not None:
        raise error
    return value
