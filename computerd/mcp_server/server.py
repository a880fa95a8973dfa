"""The tools on the SDK's server: listing them, calling them, and telling the client when they change."""

import asyncio
import contextlib
import dataclasses
import importlib.metadata
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import msgspec
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.session import ServerSession
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.shared.exceptions import MCPError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from computerd.client import render
from computerd.client.reconnect import reconnecting
from computerd.client.results import Offer
from computerd.errors import ComputerdError, Disconnected
from computerd.mcp_server import description, files, sessions
from computerd.mcp_server.images import Image
from computerd.mcp_server.pager import MAX_KEPT_BYTES, Pager
from computerd.mcp_server.progress import ReplayProgress
from computerd.mcp_server.source import Named, Source
from computerd.mcp_server.tool import Answer, Context, Tool
from computerd.tasks import Tasks

WATCH_SECONDS = 2.0
_VERSION = importlib.metadata.version("computerd")
TOOLS: dict[str, type[Tool]] = {
    "eval": sessions.Eval,
    "read_output": sessions.ReadOutput,
    "describe": sessions.Describe,
    "variables": sessions.Variables,
    "history": sessions.History,
    "rewind": sessions.Rewind,
    "restore": sessions.Restore,
    "upgrade": sessions.Upgrade,
    "read_file": files.ReadFile,
    "write_file": files.WriteFile,
    "list_files": files.ListFiles,
}


@dataclasses.dataclass(frozen=True, slots=True)
class Options:
    """Servers in one process should share one of these, and so its `image_workers`."""

    session: str = "main"  # for a call that names none
    max_characters: int = 12_000
    max_kept_bytes: int = MAX_KEPT_BYTES  # of cut output, for each server
    structured: bool = False  # whether tools have output schemas and structured results
    watch_seconds: float | None = WATCH_SECONDS  # between looks for a changed offer; None for no looks
    image_workers: asyncio.Semaphore = dataclasses.field(default_factory=lambda: asyncio.Semaphore(2))


async def serve_stdio(socket_path: Path | None, workspace: str, session: str, max_characters: int) -> None:
    """Returns when the input ends."""
    async with serving(socket_path, workspace, session, max_characters) as server, stdio_server() as streams:
        options = server.create_initialization_options(NotificationOptions(tools_changed=True))
        await server.run(streams[0], streams[1], options)


@contextlib.asynccontextmanager
async def serving(
    socket_path: Path | None, workspace: str, session: str, max_characters: int
) -> AsyncIterator[Server[Any]]:
    options = Options(session, max_characters, watch_seconds=WATCH_SECONDS)
    async with reconnecting(socket_path) as connection:
        with contextlib.closing(Handlers(Named(connection, workspace), options)) as handlers:
            yield handlers.server()


class Handlers:
    """All that a server remembers of one workspace. Close it when its clients have gone."""

    def __init__(self, source: Source, options: Options) -> None:
        pager = Pager(options.max_characters, options.max_kept_bytes)
        self._context = Context(source, options.session, pager)
        self._options = options
        self._told: Offer | None = None
        self._listener: ServerRequestContext[Any] | None = None  # the last request for the list
        self._tasks = Tasks()
        self.changes = InMemorySubscriptionBus()

    def server(self) -> Server[Any]:
        return Server(
            "computerd",
            version=_VERSION,
            instructions=description.INSTRUCTIONS,
            on_list_tools=self.list_tools,
            on_call_tool=self.call_tool,
            on_subscriptions_listen=ListenHandler(self.changes),
        )

    def close(self) -> None:
        self._tasks.cancel()

    async def list_tools(self, request: ServerRequestContext[Any], _params: object) -> types.ListToolsResult:
        """Clients give up on a server that fails to list, so this works without the daemon."""
        try:
            offer = await self._context.ask(lambda workspace: workspace.describe())
        except (ComputerdError, Disconnected):
            offer = None
        if self._options.watch_seconds and not self._listener:
            self._tasks.spawn(self._watch_offer(self._options.watch_seconds))
        self._told, self._listener = offer, request
        tools = [kind.listing(name) for name, kind in TOOLS.items()]
        tools[0].description = description.of_eval(offer)
        return types.ListToolsResult(tools=tools)

    async def call_tool(
        self, request: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if params.name not in TOOLS:
            raise MCPError(types.INVALID_PARAMS, f"There is no tool {render.quote(params.name)}")
        try:
            with contextlib.closing(ReplayProgress(request.session.report_progress)) as progress:
                context = dataclasses.replace(self._context, on_replay=progress)
                answer = await TOOLS[params.name].parse(params.arguments or {}).run(context)
        except msgspec.ValidationError as error:
            takes = ", ".join(TOOLS[params.name].__struct_fields__) or "nothing"
            answer = self._failure(f"{error}. {params.name} takes: {takes}.")
        except ComputerdError as error:
            is_stuck = error.code == "diverged" and params.name != "upgrade"
            answer = self._failure(error.message + (f"\n{sessions.WAY_OUT}" if is_stuck else ""))
        except Disconnected as error:
            answer = self._failure(str(error))
        content: list[types.ContentBlock] = [
            part.content() if isinstance(part, Image) else types.TextContent(text=part)
            for part in answer.parts
        ]
        return types.CallToolResult(content=content, is_error=answer.failed)

    def _failure(self, message: str) -> Answer:
        return Answer([self._context.pager.fit(render.printable(message))], failed=True)

    async def _watch_offer(self, seconds: float) -> None:
        """Providers come and go. This never reconnects, so a daemon that was stopped stays stopped."""
        while True:
            await asyncio.sleep(seconds)
            if not self._listener or not self._context.source.connected:
                continue
            with contextlib.suppress(ComputerdError, Disconnected):
                offer = await self._context.ask(lambda workspace: workspace.describe(), repeatable=False)
                if offer != self._told:
                    self._told = offer
                    await self._announce(self._listener.session, self._listener.protocol_version)

    async def _announce(self, session: ServerSession, protocol_version: str) -> None:
        if protocol_version in MODERN_PROTOCOL_VERSIONS:
            await self.changes.publish(ToolsListChanged())
        else:
            await session.send_tool_list_changed()
