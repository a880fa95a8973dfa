"""The capabilities that a client serves to the daemon."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import Any, BinaryIO

from computerd import rpc
from computerd.client.results import LogEntry
from computerd.errors import ComputerdError
from computerd.hosts.module import DONE, HostCall, PythonModule, Stream, Wait, guest_error
from computerd.protocol import plain, records, values
from computerd.rpc import Fields

PIECE_BYTES = 1 << 20
MAX_REPLY_BYTES = 60 << 20  # a larger message would end the connection


class Watcher(rpc.Server):
    interface = "computer.Watcher"

    def __init__(
        self, on_log: Callable[[LogEntry], object] | None, on_replay: Callable[[int, int], object] | None
    ) -> None:
        self._on_log = on_log
        self._on_replay = on_replay
        self._seen = 0

    @rpc.method
    def logs_context(self, entries: list[Fields]) -> None:
        self._tell([LogEntry(**entry) for entry in entries])

    @rpc.method
    def replaying_context(self, done: int, total: int) -> None:
        if self._on_replay:
            self._on_replay(done, total)

    def finish(self, entries: list[LogEntry]) -> None:
        """Pass on what was not streamed before the cell ended."""
        self._tell(entries[self._seen :])
        self._on_log = self._on_replay = None

    def _tell(self, entries: list[LogEntry]) -> None:
        self._seen += len(entries)
        if self._on_log:
            for entry in entries:
                self._on_log(entry)


class HostModuleServer(rpc.Server):
    interface = "computer.HostModule"

    def __init__(self, module: PythonModule) -> None:
        self._module = module

    @rpc.method
    def call_context(
        self, function: str, args: Fields, callId: str, deadline: float, workspace: str = ""
    ) -> "asyncio.Task[Fields]":
        call = HostCall(callId, deadline, workspace)
        work = functools.partial(self._module.call, function, values.unpack(args["packed"]), call)
        serve = (
            functools.partial(StreamServer, workspace) if self._module.functions[function].yields else None
        )
        return self.tasks.spawn(_reply(function, work, serve))


class StreamServer(rpc.Server):
    interface = "computer.HostModule.Stream"

    def __init__(self, workspace: str, stream: Stream) -> None:
        self._workspace = workspace
        self._stream = stream

    @rpc.method
    def next_context(self, callId: str, deadline: float) -> "asyncio.Task[Fields]":
        return self.tasks.spawn(
            _reply("stream.next", lambda: self._stream.next(HostCall(callId, deadline, self._workspace)))
        )

    @rpc.method
    async def close_context(self) -> None:
        await self._stream.close()


async def _reply(
    target: str,
    work: Callable[[], Awaitable[Any]],
    serve_stream: Callable[[Stream], StreamServer] | None = None,
) -> Fields:
    """A host function's answer. This runs as a task, which is cancelled if the daemon aborts the call."""
    try:
        value = await work()
        if serve_stream:
            return {"stream": serve_stream(value)}
        if value is DONE:
            return {"done": None}
        return {"value": {"packed": plain.pack(value, MAX_REPLY_BYTES)}}
    except plain.TooLarge:
        message = f"{target}: the response is larger than max_payload_bytes"
        return {"error": {"message": message, "code": "ERR_MAX_PAYLOAD_BYTES"}}
    except plain.NotPlain as problem:
        message = f"{target}: in the response, {problem}"
        return {"error": {"message": message, "code": "ERR_NOT_PLAIN_DATA", "name": "TypeError"}}
    except Wait as wait:
        return {"wait": records.well_formed(str(wait)[: MAX_REPLY_BYTES // 16])}
    except Exception as raised:
        error = guest_error(raised)
        texts = {"message": error.message, "code": error.code, "path": error.path, "name": error.name}
        return {
            "error": {
                name: records.well_formed(text[: MAX_REPLY_BYTES // 16])
                for name, text in texts.items()
                if text
            }
        }


class FileStream(rpc.Server):
    """A `ByteSink` or a `ByteSource`."""

    def __init__(self, file: BinaryIO, interface: str) -> None:
        self.interface = interface
        self._file = file

    @rpc.method
    async def write_context(self, data: bytes) -> None:
        await self._in_thread(self._file.write, data)

    @rpc.method
    async def read_context(self) -> Fields:
        return {"data": await self._in_thread(self._file.read, PIECE_BYTES)}

    async def _in_thread(self, operation: Callable[[Any], Any], argument: object) -> Any:
        try:
            return await asyncio.to_thread(operation, argument)
        except OSError as error:
            raise ComputerdError("storage", str(error)) from None
