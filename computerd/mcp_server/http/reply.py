"""The answer to one HTTP request: plain JSON, or a stream of events if anything has to go before it."""

import asyncio
import json
from typing import Any

from mcp.types import ErrorData, RequestId
from starlette.types import Receive, Send

PING_SECONDS = 4  # so that nobody takes a slow call for a dead one: httpx gives up after 5
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]


class Reply:
    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive = receive
        self._send = send
        self._streaming = False
        self._in_turn = asyncio.Lock()
        self.id: RequestId | None = None  # of the request, once that has been read
        self.headers: list[tuple[bytes, bytes]] = []
        self.is_open = True

    async def event(self, **message: Any) -> None:
        await self._stream(_event(_encode(message)))

    async def ping(self) -> None:
        await self._stream(b": ping\n\n")

    async def _stream(self, data: bytes, *, last: bool = False) -> None:
        async with self._in_turn:
            if self.is_open:
                self.is_open = not last
                if not self._streaming:
                    await self._start(200, _STREAM_HEADERS)
                    self._streaming = True
                await self._send({"type": "http.response.body", "body": data, "more_body": not last})

    async def _start(self, status: int, headers: list[tuple[bytes, bytes]]) -> None:
        await self._send({"type": "http.response.start", "status": status, "headers": headers + self.headers})

    async def finish(self, status: int, **message: Any) -> None:
        """`message` is a `result`, an `error`, or nothing."""
        body = _encode({"id": self.id, **message}) if message else b""
        if self._streaming or self._in_turn.locked():
            await self._stream(body and _event(body), last=True)
        elif self.is_open:
            self.is_open = False
            kind = [(b"content-type", b"application/json")] if body else []
            await self._start(status, [*kind, (b"content-length", b"%d" % len(body))])
            await self._send({"type": "http.response.body", "body": body})

    async def fail(self, status: int, error: ErrorData) -> None:
        await self.finish(status, error=error.model_dump(mode="json", exclude_none=True))

    async def outlasts(self, work: "asyncio.Future[Any]") -> bool:
        """Wait for `work`. False if the client went away first."""
        leaving = asyncio.create_task(self._until_client_leaves())
        try:
            while True:
                await asyncio.wait((work, leaving), timeout=PING_SECONDS, return_when=asyncio.FIRST_COMPLETED)
                if work.done() or leaving.done():
                    return self.is_open
                await self.ping()
        finally:
            leaving.cancel()

    async def _until_client_leaves(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self.is_open = False


def _encode(message: dict[str, Any]) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")).encode()


def _event(data: bytes) -> bytes:
    return b"event: message\ndata: %s\n\n" % data
