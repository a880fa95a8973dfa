"""Commands in a workspace's container."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from computerd import rpc
from computerd.client.callbacks import MAX_REPLY_BYTES
from computerd.client.link import Link, Route, require_text
from computerd.client.repl import MAX_SOURCE_CHARACTERS, running_params
from computerd.client.results import CallInfo, Result
from computerd.errors import ComputerdError

OnOutput = Callable[[str, bytes], object]


@dataclass(frozen=True, slots=True)
class CommandResult:
    exit_code: int
    stdout: str  # a long one keeps its head and tail, and names the file that has the whole
    stderr: str
    timed_out: bool = False
    calls: list[CallInfo] = field(default_factory=list)  # the command, and then each file that it changed
    calls_dropped: int = 0  # those after the first 1,000


class _OutputWatcher(rpc.Server):
    interface = "computer.Watcher"

    def __init__(self, on_output: OnOutput) -> None:
        self._on_output = on_output
        self.has_told = False

    @rpc.method
    def output_context(self, stdout: bytes = b"", stderr: bytes = b"") -> None:
        self.tell(stdout, stderr)

    def tell(self, stdout: bytes, stderr: bytes) -> None:
        self.has_told = True
        for stream, data in ("stdout", stdout), ("stderr", stderr):
            if data:
                self._on_output(stream, data)


class Commands:
    """A part of `Workspace`."""

    _link: Link
    _route: Route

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
        returns the stored result and runs nothing.
        """
        data = (
            stdin
            if isinstance(stdin, bytes)
            else require_text("" if stdin is None else stdin, "stdin").encode()
        )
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
        if on_output and not params["watcher"].has_told:  # it was a stored result
            params["watcher"].tell(value["stdout"].encode(), value["stderr"].encode())
        outputs = value["stdout"], value["stderr"]
        return CommandResult(
            value["exitCode"], *outputs, "timedOut" in value, result.calls, result.calls_dropped
        )
