"""Threads for plain host functions, which may block.

`run_in_executor` cannot stop a function, and its two futures cost as much as the rest of a host call.
"""

import asyncio
import contextlib
import contextvars
import ctypes
import os
import queue
import threading
from collections.abc import Callable
from typing import Any

MAX_THREADS = 256

_calls: "queue.SimpleQueue[_ThreadCall]"
_lock: threading.Lock
_threads: int
_unfinished: int


def _reset() -> None:
    global _calls, _lock, _threads, _unfinished
    _calls, _lock, _threads, _unfinished = queue.SimpleQueue(), threading.Lock(), 0, 0


_reset()
os.register_at_fork(after_in_child=_reset)  # a host program's fork has none of these threads


class _ThreadCall:
    def __init__(self, body: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self._body = body
        self._args = args
        self._context = contextvars.copy_context()
        self._thread: int | None = None
        self._aborted = False
        self.outcome: asyncio.Future[tuple[Any, BaseException | None]] = asyncio.Future()

    def run(self) -> None:
        global _unfinished
        value = error = None
        try:
            try:
                with _lock:
                    self._thread = None if self._aborted else threading.get_ident()
                if self._thread:
                    value = self._context.run(self._body, *self._args)
            finally:
                with _lock:  # from here on no abort is sent, and one just sent lands inside the outer `try`
                    self._thread = None
        except BaseException as raised:
            error = raised
        with _lock:
            _unfinished -= 1
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self.outcome.get_loop().call_soon_threadsafe(self._finish, value, error)

    def _finish(self, value: Any, error: BaseException | None) -> None:
        if not self.outcome.done():
            self.outcome.set_result((value, error))

    def abort(self) -> None:
        with _lock:
            self._aborted = True
            if self._thread:
                raise_in_thread = ctypes.pythonapi.PyThreadState_SetAsyncExc
                raise_in_thread(ctypes.c_ulong(self._thread), ctypes.py_object(asyncio.CancelledError))


def _work() -> None:
    while True:
        _calls.get().run()


async def in_thread(body: Callable[..., Any], *args: Any) -> Any:
    """Cancelled, the function stops at its next line of Python."""
    global _threads, _unfinished
    call = _ThreadCall(body, args)
    with _lock:
        if _unfinished >= _threads and _threads < MAX_THREADS:
            threading.Thread(target=_work, name="computerd-host", daemon=True).start()
            _threads += 1
        _unfinished += 1
    _calls.put(call)
    try:
        value, error = await call.outcome
    except asyncio.CancelledError:
        call.abort()
        raise
    if error:
        raise error
    return value
