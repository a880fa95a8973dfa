"""An MCP server's process, as a transport for the SDK.

The SDK's own transport would pass on the daemon's descriptors, read a line of any length, and leave the
server running if the daemon were killed.
"""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
from collections.abc import AsyncIterator, Mapping, Sequence

import anyio
from mcp import types
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage

from computerd import pidfd

MAX_MESSAGE_BYTES = 256 << 20
EXIT_SECONDS = 2.0  # after its input ends, and again after SIGTERM
LAST_WORDS_SECONDS = 0.1  # for the output of a server that has exited to be read
# Leads the server's process group, and ends the group when its own input does: when the daemon dies.
_KEEPER = "trap '' TERM; read line; kill -s TERM 0; sleep 1; kill -s KILL 0"


class ServerProcess:
    def __init__(self, process: "subprocess.Popen[bytes]", exited: asyncio.Event) -> None:
        self._process = process
        self._exited = exited
        self._to_session, self.incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        self.outgoing, self._from_session = anyio.create_memory_object_stream[SessionMessage]()
        self.ending: str | None = None  # why it can no longer be spoken to
        self.ended = asyncio.Event()

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        reader = asyncio.StreamReader(MAX_MESSAGE_BYTES)
        output, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), self._process.stdout
        )
        input, protocol = await loop.connect_write_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), self._process.stdin
        )
        writer = asyncio.StreamWriter(input, protocol, None, loop)
        tasks = [*map(asyncio.create_task, [self._read(reader), self._write(writer), self._watch()])]
        try:
            yield
        finally:
            self._end("was stopped")
            for task in tasks:
                task.cancel()
            if not input.is_closing():
                input.abort()
            await _wait(self._exited, EXIT_SECONDS)
            output.close()

    async def _read(self, reader: asyncio.StreamReader) -> None:
        try:
            while line := await reader.readline():
                if message := _parse(line):
                    await self._to_session.send(SessionMessage(message))
        except ValueError:
            self._end(f"sent a message of over {MAX_MESSAGE_BYTES} bytes")
        except (OSError, anyio.BrokenResourceError, anyio.ClosedResourceError):
            pass
        await _wait(self._exited, LAST_WORDS_SECONDS)
        self._end("closed its output")

    async def _write(self, writer: asyncio.StreamWriter) -> None:
        with self._from_session, contextlib.suppress(OSError):
            async for each in self._from_session:
                if writer.is_closing():
                    break
                writer.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
                await writer.drain()
            await asyncio.sleep(LAST_WORDS_SECONDS)
        self._end("closed its input")

    async def _watch(self) -> None:
        """A child of the server may keep its pipes open."""
        await self._exited.wait()
        await asyncio.sleep(LAST_WORDS_SECONDS)
        self._end("exited")

    def _end(self, why: str) -> None:
        if (status := self._process.poll()) is not None:
            why = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        self.ending = self.ending or why
        self._to_session.close()
        self.ended.set()

    @property
    def alive(self) -> bool:
        return self.ending is None and self._process.poll() is None


def _parse(line: bytes) -> types.JSONRPCMessage | None:
    """None for what is no message, such as a banner. Unlike pydantic, `json` takes lone surrogates."""
    try:
        fields = json.loads(line.decode(errors="replace"))
        return types.jsonrpc_message_adapter.validate_python(fields, by_name=False)
    except (ValueError, RecursionError):
        return None


@contextlib.asynccontextmanager
async def started(command: Sequence[str], env: Mapping[str, str]) -> AsyncIterator[ServerProcess]:
    """When the block ends, so has the server's whole process group."""
    pipe = subprocess.PIPE
    async with contextlib.AsyncExitStack() as stack:
        keeper = subprocess.Popen(["/bin/sh", "-c", _KEEPER], stdin=pipe, env={}, process_group=0)
        assert keeper.stdin
        stack.callback(keeper.stdin.close)
        stack.push_async_callback(_signal, keeper.pid, signal.SIGKILL, _exit_of(keeper))
        environment = {**get_default_environment(), **env}
        process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, env=environment, process_group=keeper.pid
        )
        exited = _exit_of(process)
        stack.callback(process.kill)  # it may have left the group
        stack.push_async_callback(_signal, keeper.pid, signal.SIGTERM, exited)
        server = ServerProcess(process, exited)
        await stack.enter_async_context(server.connected())
        yield server


def _exit_of(process: "subprocess.Popen[bytes]") -> asyncio.Event:
    """Set once the process has been reaped."""
    loop, exited, process_fd = asyncio.get_running_loop(), asyncio.Event(), pidfd.open(process.pid)

    def reap() -> None:
        loop.remove_reader(process_fd)
        os.close(process_fd)
        process.wait()
        exited.set()

    loop.add_reader(process_fd, reap)
    return exited


async def _signal(group: int, number: int, exited: asyncio.Event) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
    await _wait(exited, EXIT_SECONDS)


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
