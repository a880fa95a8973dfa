"""An MCP server as a host module. A call is sent at most once; a server that died is started by the next."""

import asyncio
import contextlib
import importlib.metadata
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

import structlog
from mcp import ClientSession, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from computerd.config import ConfigError
from computerd.errors import GuestError
from computerd.hosts import mcp_process, mcp_tools
from computerd.hosts.module import HostCall, HostFunction, HostModule
from computerd.tasks import Tasks

START_SECONDS = 30
MAX_PAGES = 1000
MAX_TOOLS = 10_000
_log = structlog.get_logger()


@contextlib.asynccontextmanager
async def serving(name: str, command: Sequence[str], env: Mapping[str, str]) -> AsyncIterator[HostModule]:
    """Raises ConfigError unless the server starts and lists its tools."""
    module = _Module(name, command, env)
    try:
        run = await module.running()
        if run.problem:
            raise ConfigError(f"modules.{name}: the MCP server {command[0]!r} did not start: {run.problem}")
        yield module
    finally:
        await module.close()


class _Module:
    may_change_answer = False

    def __init__(self, name: str, command: Sequence[str], env: Mapping[str, str]) -> None:
        self.name, self.command, self.env = name, command, env
        self.functions: Mapping[str, HostFunction] = {}
        self._tools: dict[str, types.Tool] = {}
        self._run: _Run | None = None
        self._tasks = Tasks()

    def offer(self, tools: Sequence[types.Tool]) -> None:
        """Database threads read `functions`, so it is replaced and never changed."""
        named = mcp_tools.by_function_name(tools)
        self.functions = {name: mcp_tools.function(name, tool) for name, tool in named.items()}
        self._tools = named

    async def running(self) -> "_Run":
        """Callers share one start, which goes on even if they are cancelled."""
        if self._run is None or self._run.over:
            self._run = _Run(self)
            self._tasks.spawn(self._run.live())
        run = self._run
        await run.settled.wait()
        return run

    async def close(self) -> None:
        if self._run:
            self._run.stop()
        await self._tasks.wait()

    async def call(self, function: str, args: list[Any], call: HostCall) -> Any:
        label = f"{self.name}#{function}"
        fields = mcp_tools.argument(label, args)
        run = await self.running()
        if run.problem:
            message = f"{label} was not called: its MCP server did not start again: {run.problem}"
            raise GuestError(message, code="ERR_MODULE_UNAVAILABLE")
        if function not in self._tools:
            raise GuestError(
                f"{self.name} no longer has a function '{function}'", code="ERR_MODULE_UNAVAILABLE"
            )
        try:
            meta: Any = {"computerd/callId": call.id}
            return mcp_tools.value(
                label, await run.session.call_tool(self._tools[function].name, fields, meta=meta)
            )
        except ConnectionClosedError:
            message = (
                f"{label}: its MCP server {run.process.ending or 'went away'}, and may or may not have done "
                "this call. The next call starts it again."
            )
            raise GuestError(message, code="ERR_MODULE_UNAVAILABLE") from None
        except MCPError as error:
            raise GuestError(f"{label}: {error.message} ({error.code})", code="ERR_TOOL_FAILED") from None
        except (ValueError, RuntimeError) as error:
            raise GuestError(f"{label} sent an unusable result: {error}", code="ERR_TOOL_FAILED") from None


class _Run:
    """One life of the server. The SDK's cancel scopes stay within the task that runs `live`."""

    process: mcp_process.ServerProcess
    session: ClientSession

    def __init__(self, module: _Module) -> None:
        self._module = module
        self._tools_changed = asyncio.Event()
        self._stopping = asyncio.Event()
        self.settled = asyncio.Event()  # it has started, or has a `problem`
        self.problem: str | None = None

    @property
    def over(self) -> bool:
        return self.settled.is_set() and bool(self.problem or not self.process.alive)

    def stop(self) -> None:
        self._stopping.set()

    async def live(self) -> None:
        try:
            async with mcp_process.started(self._module.command, self._module.env) as self.process:
                me = types.Implementation(name="computerd", version=importlib.metadata.version("computerd"))
                async with ClientSession(
                    self.process.incoming,
                    self.process.outgoing,
                    message_handler=self._on_message,
                    client_info=me,
                    validate_tool_results=False,  # by then the tool has run, and its answer is all there is
                ) as self.session:
                    await self._converse()
        except (OSError, ValueError) as error:
            self._fail(str(error))
        finally:
            self._fail("it was stopped")

    def _fail(self, problem: str) -> None:
        if not self.settled.is_set():
            self.problem = problem
            self.settled.set()

    async def _converse(self) -> None:
        async with asyncio.TaskGroup() as group:
            chores = [group.create_task(each) for each in (self._follow_tools(), self._notice_end())]
            await self._stopping.wait()
            for chore in chores:
                chore.cancel()

    async def _notice_end(self) -> None:
        await self.process.ended.wait()
        if self.settled.is_set():
            _log.warning("MCP server ended", module=self._module.name, how=self.process.ending)
        self._fail(f"it {self.process.ending}")
        self.stop()

    async def _follow_tools(self) -> None:
        if problem := await self._list_tools(greet=True):
            self._fail(problem)
            self.stop()
            return
        self.settled.set()
        while await self._tools_changed.wait():
            self._tools_changed.clear()
            if await self._list_tools(greet=False):
                _log.warning("MCP server's new tools could not be listed", module=self._module.name)

    async def _list_tools(self, *, greet: bool) -> str | None:
        """Returns what went wrong."""
        try:
            async with asyncio.timeout(START_SECONDS):
                if greet:
                    await _greet(self.session)
                self._module.offer(await _all_tools(self.session))
        except TimeoutError:
            return f"it did not list its tools in {START_SECONDS} s"
        except ConnectionClosedError:
            await self.process.ended.wait()
            return f"it {self.process.ending}"
        except (MCPError, ValueError, RuntimeError) as error:
            return str(error)
        return None

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._tools_changed.set()


async def _greet(session: ClientSession) -> None:
    """The handshake comes first, as a server may exit on any other opening. The newest protocol has none."""
    try:
        await session.initialize()
    except MCPError as refusal:
        try:
            await session.discover()
        except MCPError:
            raise refusal from None


async def _all_tools(session: ClientSession) -> list[types.Tool]:
    tools: list[types.Tool] = []
    params = None
    for _ in range(MAX_PAGES):
        page = await session.list_tools(params=params)
        tools += page.tools
        if len(tools) > MAX_TOOLS:
            raise ValueError(f"it has over {MAX_TOOLS} tools")
        if not page.next_cursor:
            return tools
        params = types.PaginatedRequestParams(cursor=page.next_cursor)
    raise ValueError(f"its list of tools did not end in {MAX_PAGES} pages")
