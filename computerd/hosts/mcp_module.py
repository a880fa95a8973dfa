"""An MCP server as a host module. A call is done at most once; a server that died is started by the next."""

import asyncio
import contextlib
import dataclasses
import functools
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Any

from mcp import types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from computerd import fairness
from computerd.config import Module
from computerd.errors import GuestError
from computerd.hosts import mcp_http, mcp_process, mcp_results, mcp_tools
from computerd.hosts.mcp_run import Connect, Link, Refused, Run, why
from computerd.hosts.module import HostCall, HostFunction
from computerd.tasks import Tasks


def connector(settings: Module) -> Connect:
    if settings.url:
        return functools.partial(mcp_http.connected, settings.url, settings.headers)
    return functools.partial(mcp_process.started, settings.mcp or (), settings.env)


class McpModule:
    may_change_answer = False

    def __init__(
        self, name: str, settings: Module, connect: Connect, on_idle: Callable[[], None] = lambda: None
    ) -> None:
        self.call_timeout_ms = settings.call_timeout_ms
        self.functions: Mapping[str, HostFunction] = {}
        self.listed = False
        self._name, self._settings, self._connect, self._on_idle = name, settings, connect, on_idle
        self._tool_names: dict[str, str] = {}  # by function
        self._run: Run | None = None
        self._one_process = asyncio.Lock() if settings.mcp else contextlib.nullcontext()
        self._users = 0  # calls, and a start that is under way
        self._closed = False
        self._tasks = Tasks()

    @property
    def in_use(self) -> bool:
        return self._users > 0

    @property
    def is_running(self) -> bool:
        return self._run is not None and not (self._run.retired or self._run.problem)

    async def start(self) -> str | None:
        """Returns what went wrong, or None."""
        async with self._running() as run:
            return run.problem

    async def list_functions(self) -> None:
        if problem := await self.start():
            raise unavailable(f"{self._name} is not available: its MCP server did not start: {problem}")

    def stop(self) -> None:
        """Calls in flight finish first. The next call starts it again."""
        if self._run:
            self._run.retire()

    async def close(self) -> None:
        self._closed = True
        self.stop()
        await self._tasks.wait()

    async def call(self, function: str, args: list[Any], call: HostCall) -> Any:
        label = f"{self._name}#{function}"
        fields, raw = mcp_tools.arguments(label, args)
        try:
            try:
                result = await self._send(label, function, fields, call)
            except SessionNotFoundError:  # the server has restarted, and did nothing
                result = await self._send(label, function, fields, call)
            convert = mcp_results.whole if raw else functools.partial(mcp_results.value, label)
            return await fairness.run(mcp_results.size_of(result), convert, result)
        except MCPError as error:
            raise mcp_results.refusal(label, error) from None
        except (ValueError, RuntimeError) as error:
            raise GuestError(f"{label} sent an unusable result: {error}", code="ERR_TOOL_FAILED") from None

    async def _send(
        self, label: str, function: str, fields: dict[str, Any], call: HostCall
    ) -> types.CallToolResult:
        async with self._running() as run:
            if run.problem:
                raise unavailable(f"{label} was not called: its MCP server did not start: {run.problem}")
            if function not in self._tool_names:
                raise unavailable(f"{self._name} no longer has a function '{function}'")
            meta: Any = {"computerd/callId": call.id, "computerd/workspace": call.workspace}
            try:
                with run.calling() as session:
                    return await session.call_tool(self._tool_names[function], fields, meta=meta)
            except SessionNotFoundError:
                raise
            except ConnectionClosedError as error:
                if isinstance(error.__cause__, Refused) and not error.__cause__.was_sent:
                    raise unavailable(f"{label} was not called: {why(error)}") from None
                how = f"its MCP server {run.link.ending}" if run.link.ending else why(error)
                raise unavailable(
                    f"{label}: {how}, and may or may not have done this call. The next call tries it anew."
                ) from None

    @contextlib.asynccontextmanager
    async def _running(self) -> AsyncIterator[Run]:
        """Callers share one start, which goes on even if they are cancelled."""
        if self._closed:
            raise unavailable(f"{self._name} was not called: it has just been stopped or configured anew")
        if self._run is None or self._run.over:
            self.stop()
            self._run = Run(self._name, self._link, self._offer)
            self._users += 1
            self._tasks.spawn(self._run.live())
            self._tasks.spawn(self._run.settled.wait()).add_done_callback(lambda _: self._leave())
        run = self._run
        self._users += 1
        try:
            await run.settled.wait()
            yield run
        finally:
            self._leave()

    def _leave(self) -> None:
        self._users -= 1
        if not self._users:
            self._on_idle()

    @contextlib.asynccontextmanager
    async def _link(self) -> AsyncIterator[Link]:
        async with self._one_process, self._connect() as link:  # the old process may hold a lock or a port
            yield link

    def _offer(self, tools: Sequence[types.Tool]) -> None:
        """Database threads read `functions`, so it is replaced and never changed."""
        named, approve = mcp_tools.by_function_name(tools), self._settings.approve
        if missing := [name for name in approve if name not in named]:  # perhaps renamed, and so unguarded
            raise ValueError(f"`approve` names {missing[0]!r}, which is none of its tools")
        self.functions = {
            name: dataclasses.replace(
                mcp_tools.function(name, tool), approve=mcp_tools.is_among(name, approve)
            )
            for name, tool in named.items()
        }
        self._tool_names = {name: tool.name for name, tool in named.items()}
        self.listed = True


def unavailable(message: str) -> GuestError:
    return GuestError(message, code="ERR_MODULE_UNAVAILABLE")
