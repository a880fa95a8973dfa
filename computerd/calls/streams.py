"""The streams that host functions have opened for one execution. The guest sees each as an async iterator."""

import contextlib
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Any

from computerd.calls.operation import Outside
from computerd.errors import GuestError
from computerd.hosts.module import DONE, HostCall, HostModule, Stream

NEXT, CLOSE = "stream.next", "stream.close"
MAX_OPEN_STREAMS = 1000


@dataclass(slots=True)
class _OpenStream:
    stream: Stream
    timeout_ms: int | None  # its module's, for each item
    is_busy: bool = False


class Streams:
    """A stream is named by the id of the call that opened it, so a later cell finds none."""

    def __init__(self) -> None:
        self._open: dict[str, _OpenStream] = {}

    def opening(self, target: str, module: HostModule, function: str, args: list[Any]) -> Outside:
        if len(self._open) >= MAX_OPEN_STREAMS:
            message = f"{target}: a cell may have {MAX_OPEN_STREAMS} streams open"
            raise GuestError(message, code="ERR_MAX_STREAMS")

        async def open_stream(call: HostCall) -> str:
            self._open[call.id] = _OpenStream(await module.call(function, args, call), module.call_timeout_ms)
            return call.id

        return Outside(open_stream, timeout_ms=module.call_timeout_ms)

    def using(self, target: str, args: list[Any]) -> Outside:
        name = str(args[0]) if args else ""
        found = self._open.get(name)
        timeout_ms = found.timeout_ms if found else None
        if target == CLOSE:
            return Outside(lambda _: self._close(name), timeout_ms=timeout_ms)
        may_change_answer = found is not None and found.stream.may_change_answer
        return Outside(lambda call: self._advance(name, call), may_change_answer, timeout_ms)

    async def _advance(self, name: str, call: HostCall) -> dict[str, Any]:
        found = self._open.get(name)
        if found is None or found.is_busy:
            message = "The stream is closed: a host function's stream ends when its cell ends or waits"
            raise GuestError(message, code="ERR_STREAM_CLOSED")
        found.is_busy = True
        try:
            item = await found.stream.next(call)
        finally:
            found.is_busy = False
        if item is DONE:
            self._open.pop(name, None)
            return {"done": True}
        return {"done": False, "value": item}

    async def _close(self, name: str) -> None:
        if found := self._open.pop(name, None):
            await found.stream.close()

    def close_all(self) -> list[Coroutine[Any, Any, None]]:
        async def close(name: str) -> None:
            with contextlib.suppress(Exception):  # the cell is over, so there is nobody to tell
                await self._close(name)

        return [close(name) for name in self._open]
