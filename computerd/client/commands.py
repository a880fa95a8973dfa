"""Commands in a workspace's container."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from computerd import rpc
from computerd.client.callbacks import MAX_REPLY_BYTES
from computerd.client.link import Link, Route, as_bytes, require_text
from computerd.client.repl import MAX_SOURCE_CHARACTERS, running_params
from computerd.client.results import CallInfo, Result
from computerd.errors import ComputerdError

OnOutput = Callable[[str, bytes], object]
STREAMS = "stdout", "stderr"


@dataclass(frozen=True, slots=True)
class CommandResult:
    exit_code: int
    stdout: str  # a long one keeps its head and tail, and names the file that has the whole
    stderr: str
    timed_out: bool = False
    calls: list[CallInfo] = field(default_factory=list)  # the command, and then each file that it changed
    calls_dropped: int = 0  # those after the first 1,000
    output_files: dict[str, str] = field(default_factory=dict)  # of a shortened "stdout" or "stderr"


class _OutputWatcher(rpc.Server):
    interface = "computer.Watcher"

    def __init__(self, on_output: OnOutput) -> None:
        self._on_output = on_output
        self.was_called = False

    @rpc.method
    def output_context(self, stdout: bytes = b"", stderr: bytes = b"") -> None:
        self.was_called = True
        for stream, data in zip(STREAMS, (stdout, stderr), strict=True):
            if data:
                self._on_output(stream, data)


class _OutputSink(rpc.Server):
    interface = "computer.ByteSink"

    def __init__(self, on_output: OnOutput, stream: str) -> None:
        self._on_output = on_output
        self._stream = stream

    @rpc.method
    def write_context(self, data: bytes = b"") -> None:
        self._on_output(self._stream, data)


class Commands:
    """A part of `Workspace`."""

    _link: Link
    _route: Route
    _files_route: Route

    async def sh(
        self,
        command: str,
        *,
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | bytes | None = None,
        timeout_ms: int | None = None,
        request_id: str | bytes | None = None,
        on_output: OnOutput | None = None,
    ) -> CommandResult:
        """Run bash on the workspace's files. A non-zero exit does not raise. Cancelling this kills it.

        `on_output` gets "stdout" or "stderr" and some bytes, as they are written. Repeating a `request_id`
        returns the stored result, gives `on_output` the same bytes again, and runs nothing.
        """
        data = b"" if stdin is None else as_bytes(stdin, "stdin")
        if len(require_text(command, "command")) > MAX_SOURCE_CHARACTERS or len(data) > MAX_REPLY_BYTES:
            raise ComputerdError("invalid", "the command or its stdin is too large: write it to a file")
        params: dict[str, Any] = running_params(timeout_ms, request_id)
        params["cwd"] = require_text(os.fspath(cwd or ""), "cwd")
        params["env"] = [
            {
                "name": require_text(name, "name of a variable"),
                "value": require_text(value, f"value of {name}"),
            }
            for name, value in (env or {}).items()
        ]
        if on_output:
            params["watcher"] = _OutputWatcher(on_output)
        answer = await self._link.call(self._route, "sh", command=command, stdin=data, packed=True, **params)
        result = Result.read(answer["outcome"])
        if error := result.error:
            raise ComputerdError(error.code or error.kind, error.message)
        value = result.value
        if on_output and not params["watcher"].was_called:  # the result is a stored one
            await self._repeat_output(value, on_output)
        return CommandResult(
            value["exitCode"],
            value["stdout"],
            value["stderr"],
            "timedOut" in value,
            result.calls,
            result.calls_dropped,
            {stream: value[f"{stream}File"] for stream in STREAMS if f"{stream}File" in value},
        )

    async def _repeat_output(self, value: dict[str, Any], on_output: OnOutput) -> None:
        for stream in STREAMS:
            if path := value.get(f"{stream}File"):
                try:
                    sink = _OutputSink(on_output, stream)
                    await self._link.call(self._files_route, "download", path=path, sink=sink)
                except ComputerdError as error:
                    ran = f"the command has run, with exit code {value['exitCode']}"
                    message = f"{ran}, but its {stream} can no longer be read: {error.message}"
                    raise ComputerdError(error.code, message) from None
            elif data := value.get(f"{stream}Bytes") or value[stream].encode():
                on_output(stream, data)
