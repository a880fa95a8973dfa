"""The tools on the SDK's server: listing them, calling them, and telling the client when they change."""

import asyncio
import collections
import contextlib
import dataclasses
import functools
import importlib.metadata
from collections.abc import AsyncIterator
from typing import Any

import anyio
import msgspec
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.models import InitializationOptions
from mcp.server.session import ServerSession
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.shared.exceptions import MCPError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from computerd import fairness
from computerd.client import wording
from computerd.client.address import Address
from computerd.client.reconnect import reconnecting
from computerd.client.results import Offer
from computerd.errors import ComputerdError, Disconnected
from computerd.mcp_server import delivery, description, edit, files, grep, history, sessions, shell
from computerd.mcp_server.pager import MAX_KEPT_BYTES, Pager
from computerd.mcp_server.person import AskAndRetry, Person
from computerd.mcp_server.progress import Progress
from computerd.mcp_server.source import Named, Source
from computerd.mcp_server.tool import Answer, Context, Tool, Turns
from computerd.tasks import Tasks

WATCH_SECONDS = 2.0
MAX_LISTENERS = 32
_VERSION = importlib.metadata.version("computerd")
TOOLS: dict[str, type[Tool]] = {
    "eval": sessions.Eval,
    "sh": shell.Sh,
    "read_output": sessions.ReadOutput,
    "describe": sessions.Describe,
    "read_file": files.ReadFile,
    "write_file": files.WriteFile,
    "edit_file": edit.EditFile,
    "list_files": files.ListFiles,
    "grep": grep.Grep,
    "variables": sessions.Variables,
    "history": history.History,
    "outcome": sessions.Outcome,
    "cancel": sessions.Cancel,
    "rewind": sessions.Rewind,
    "restore": sessions.Restore,
    "upgrade": sessions.Upgrade,
}


@dataclasses.dataclass(frozen=True, slots=True)
class Options:
    session: str = "main"  # for a call that names none
    max_characters: int = 12_000
    max_kept_bytes: int = MAX_KEPT_BYTES  # of cut output
    structured: bool = False  # whether tools have output schemas and structured results
    watch_seconds: float | None = WATCH_SECONDS  # between looks for a changed offer; None for no looks


async def serve_stdio(address: Address, workspace: str, session: str, max_characters: int) -> None:
    """Returns when the input ends."""
    async with serving(address, workspace, session, max_characters) as server, stdio_server() as streams:
        await server.run(streams[0], streams[1], server.create_initialization_options())


@contextlib.asynccontextmanager
async def serving(
    address: Address, workspace: str, session: str, max_characters: int, **more: Any
) -> AsyncIterator[Server[Any]]:
    """`more` are the other fields of `Options`."""
    options = Options(session, max_characters, **more)
    async with reconnecting(address) as connection:
        with contextlib.closing(Handlers(Named(connection, workspace), options)) as handlers:
            yield handlers.server()


class _Server(Server[Any]):
    def create_initialization_options(self, *_: Any, **more: Any) -> InitializationOptions:
        """The SDK's transports call this without a way to say that the tools may change."""
        more["notification_options"] = NotificationOptions(tools_changed=True)
        return super().create_initialization_options(**more)


@functools.cache
def _listing(name: str, structured: bool) -> types.Tool:
    return TOOLS[name].listing(name, structured=structured)


class Handlers:
    """All that a server remembers of one workspace. Close it when its clients have gone."""

    def __init__(self, source: Source, options: Options) -> None:
        self._source = source
        self._options = options
        self._pager = Pager(min(options.max_characters, delivery.MAX_CHARACTERS), options.max_kept_bytes)
        self._turns = Turns()
        self._commands: set[anyio.CancelScope] = set()
        self._told: Offer | None = None
        self._is_watching = False
        # Clients from before the 2026-07-28 revision, which have listed the tools.
        self._listeners = collections.deque[ServerSession](maxlen=MAX_LISTENERS)
        self._tasks = Tasks()
        self._changes = InMemorySubscriptionBus()

    def server(self) -> Server[Any]:
        server = _Server(
            "computerd",
            version=_VERSION,
            instructions=description.INSTRUCTIONS,
            get_tool_input_schema=lambda name: None,  # or the SDK lists the tools before each call over HTTP
            on_list_tools=self.list_tools,
            on_call_tool=self.call_tool,
            on_subscriptions_listen=ListenHandler(self._changes),
        )
        server.middleware.clear()  # it makes spans for OpenTelemetry, which we do not export
        return server

    def close(self) -> None:
        self._tasks.cancel()

    async def list_tools(self, request: ServerRequestContext[Any], _params: object) -> types.ListToolsResult:
        """Clients give up on a server that fails to list its tools, so this works without the daemon."""
        try:
            offer = await self._source.call(lambda workspace: workspace.describe(), repeatable=True)
        except (ComputerdError, Disconnected):
            offer = None
        self._remember(request, offer)
        tools = {
            name: _listing(name, self._options.structured)
            for name, kind in TOOLS.items()
            if (kind.is_offered(offer) if offer else not kind.needs_container)
        }
        if "eval" in tools:
            text = await fairness.run(description.size_of(offer) if offer else 0, description.of_eval, offer)
            tools["eval"] = tools["eval"].model_copy(update={"description": text})
        return types.ListToolsResult(tools=list(tools.values()))

    async def call_tool(
        self, request: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if params.name not in TOOLS:
            raise MCPError(types.INVALID_PARAMS, f"There is no tool {wording.quote(params.name)}")
        options, person = self._options, Person(request, params)
        with contextlib.closing(Progress(request.session.report_progress)) as progress:
            context = Context(
                self._source,
                options.session,
                self._pager,
                options.structured,
                self._turns,
                self._commands,
                progress,
                person,
            )
            try:
                answer = await _answer(context, params)
            except AskAndRetry as question:
                return question.result
        return await delivery.result_of(answer, context)

    def _remember(self, request: ServerRequestContext[Any], offer: Offer | None) -> None:
        """Note what this client was told, so that it can be told when the offer changes."""
        if not self._options.watch_seconds:
            return
        if not self._is_watching:
            self._is_watching, self._told = True, offer
            self._tasks.spawn(self._watch_offer(self._options.watch_seconds))
        elif offer != self._told:
            self._told = None  # clients now have different lists, so tell them even if the offer changes back
        if request.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            # Each request has a session object of its own, but a client's all have its one handshake.
            handshake = request.session.client_params
            if not any(each.client_params is handshake for each in self._listeners):
                self._listeners.append(request.session)

    async def _watch_offer(self, seconds: float) -> None:
        """Providers and grants come and go. This never reconnects, so a stopped daemon stays stopped."""
        while True:
            await asyncio.sleep(seconds)
            if not self._source.connected:
                continue
            with contextlib.suppress(ComputerdError, Disconnected):
                offer = await self._source.call(lambda workspace: workspace.describe(), repeatable=False)
                if offer != self._told:
                    self._told = offer
                    await self._announce()

    async def _announce(self) -> None:
        await self._changes.publish(ToolsListChanged())
        for session in list(self._listeners):
            try:
                await session.send_tool_list_changed()
            except (MCPError, anyio.BrokenResourceError, anyio.ClosedResourceError):
                with contextlib.suppress(ValueError):
                    self._listeners.remove(session)


async def _answer(context: Context, params: types.CallToolRequestParams) -> Answer:
    kind, person = TOOLS[params.name], context.person
    try:
        if person.round:  # the tool has run, and this is the same request again with the person's answers
            return await sessions.conclude(context, person.round.session, None, person.verdicts())
        return await kind.parse(params.arguments or {}).run(context)
    except msgspec.ValidationError as error:
        message = f"{error}. {params.name} takes: {', '.join(kind.__struct_fields__) or 'nothing'}."
    except ComputerdError as error:
        is_stuck = error.code == "diverged" and params.name != "upgrade"
        message = error.message + (f"\n{sessions.WAY_OUT}" if is_stuck else "")
    except Disconnected as error:
        message = str(error)
    return Answer([context.pager.fit(wording.printable(message))], failed=True)
