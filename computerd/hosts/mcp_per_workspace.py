"""An MCP server that runs once for each workspace: started on demand, and stopped when it is not needed."""

import asyncio
import contextlib
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

from computerd.config import Module
from computerd.hosts import mcp_http, mcp_process, mcp_run, mcp_tools
from computerd.hosts.mcp_module import McpModule, unavailable
from computerd.hosts.module import HostCall, HostFunction
from computerd.hosts.settings import filled_in
from computerd.tasks import Tasks

GRACE_SECONDS = 0.5  # for which an idle server keeps its place: its cell is likely to call again
MAX_REMEMBERED = 4096  # lists of tools, of servers that have stopped


class ServerPool:
    def __init__(self, name: str, settings: Module) -> None:
        self.name, self.settings = name, settings
        self.servers: OrderedDict[str, McpModule] = OrderedDict()  # least recently used first
        self._alarms: dict[str, asyncio.TimerHandle] = {}  # that stop idle servers, longest idle first
        self._places = asyncio.Semaphore(settings.max_servers)  # held until the process has gone
        self._later: asyncio.TimerHandle | None = None  # the next try at making room
        self._closed = False
        self._tasks = Tasks()

    def of(self, workspace: str) -> "WorkspaceServer":
        return WorkspaceServer(self, workspace)

    def server(self, workspace: str) -> McpModule:
        """Use the server before the next `await`: while it is unused, it may be forgotten."""
        if self._closed:
            raise unavailable(f"{self.name} was not called: it has just been configured anew")
        if workspace not in self.servers:
            if len(self.servers) >= self.settings.max_servers + MAX_REMEMBERED:
                unused = (name for name, each in self.servers.items() if not (each.in_use or each.is_running))
                if oldest := next(unused, None):
                    self.forget(oldest)
            self.servers[workspace] = McpModule(
                self.name, self.settings, lambda: self._connect(workspace), lambda: self._on_idle(workspace)
            )
        self.servers.move_to_end(workspace)
        return self.servers[workspace]

    def forget(self, workspace: str) -> "asyncio.Task[None] | None":
        self._cancel_alarm(workspace)
        server = self.servers.pop(workspace, None)
        return self._tasks.spawn(server.close()) if server else None

    async def close(self) -> None:
        self._closed = True
        for workspace in list(self.servers):
            self.forget(workspace)
        await self._tasks.wait()

    @contextlib.asynccontextmanager
    async def _connect(self, workspace: str) -> AsyncIterator[mcp_run.Link]:
        self._make_room()
        try:
            async with asyncio.timeout(mcp_run.START_SECONDS):
                await self._places.acquire()
        except TimeoutError:
            raise OSError(f"all of its max_servers ({self.settings.max_servers}) are busy") from None
        try:
            async with _link(self.settings, workspace) as link:
                yield link
        finally:
            self._places.release()

    def _on_idle(self, workspace: str) -> None:
        self._cancel_alarm(workspace)
        if workspace in self.servers:
            loop = asyncio.get_running_loop()
            seconds = max(self.settings.idle_seconds, 0.01)  # for less, uvloop makes no timer
            self._alarms[workspace] = loop.call_later(seconds, self._stop, workspace)
            if self._places.locked():
                self._make_room()

    def _make_room(self) -> None:
        """Stop the servers that have been idle longest, until each of the others can have a place."""
        surplus = sum(each.is_running for each in self.servers.values()) - self.settings.max_servers
        loop = asyncio.get_running_loop()
        if self._later:
            self._later.cancel()
        for workspace, alarm in list(self._alarms.items()):
            if surplus <= 0:
                return
            if (rested := alarm.when() - self.settings.idle_seconds + GRACE_SECONDS) > loop.time():
                self._later = loop.call_at(rested, self._make_room)
                return
            surplus -= self._stop(workspace)

    def _stop(self, workspace: str) -> bool:
        self._cancel_alarm(workspace)
        server = self.servers[workspace]
        if stops := server.is_running and not server.in_use:
            server.stop()
        return stops

    def _cancel_alarm(self, workspace: str) -> None:
        if alarm := self._alarms.pop(workspace, None):
            alarm.cancel()


def _link(settings: Module, workspace: str) -> contextlib.AbstractAsyncContextManager[mcp_run.Link]:
    env, headers = (
        {name: filled_in(value, workspace) for name, value in each.items()}
        for each in (settings.env, settings.headers)
    )
    if settings.url:
        return mcp_http.connected(settings.url, settings.headers, headers)
    command = [filled_in(word, workspace) for word in settings.mcp or ()]
    return mcp_process.started(command, env | {"COMPUTERD_WORKSPACE": workspace})


class WorkspaceServer:
    """The module as one workspace has it. Database threads make these and read them, which starts nothing."""

    may_change_answer = False

    def __init__(self, pool: ServerPool, workspace: str) -> None:
        self._pool, self._workspace = pool, workspace
        self.call_timeout_ms = pool.settings.call_timeout_ms
        self.functions: Mapping[str, HostFunction] = _Unlisted(pool.settings.approve)
        self.listed = False
        self._take_list()

    def _take_list(self) -> None:
        if (server := self._pool.servers.get(self._workspace)) and server.listed:
            self.functions, self.listed = server.functions, True

    async def list_functions(self) -> None:
        await self._pool.server(self._workspace).list_functions()
        self._take_list()

    async def call(self, function: str, args: list[Any], call: HostCall) -> Any:
        return await self._pool.server(self._workspace).call(function, args, call)


class _Unlisted(Mapping[str, HostFunction]):
    """A session may call what it imported before the daemon restarted. The server then says if it exists."""

    def __init__(self, approve: tuple[str, ...]) -> None:
        self._approve = approve

    def __getitem__(self, name: str) -> HostFunction:
        return HostFunction(name, approve=mcp_tools.is_among(name, self._approve))

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __len__(self) -> int:
        return 0
