"""The MCP server of one token and workspace, as an ASGI application. The daemon has checked each request."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator

from mcp.server.streamable_http import MCP_SESSION_ID_HEADER
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from computerd.client import Client
from computerd.client.link import Link
from computerd.mcp_server.server import Handlers, Options
from computerd.mcp_server.source import Held
from computerd.rpc.wire import Wire

MAX_BODY_BYTES = 16 << 20
MAX_IDLE_SESSIONS = 128  # many clients never end theirs
IDLE_SECONDS = 3600
PARTING_SECONDS = 2
_OPTIONS = Options(structured=True, watch_seconds=30, max_kept_bytes=8 << 20)
_SESSION = MCP_SESSION_ID_HEADER.encode()


@contextlib.asynccontextmanager
async def application(wire: Wire, workspace: str) -> AsyncIterator[ASGIApp]:
    async with contextlib.AsyncExitStack() as cleanup:
        link = Link(wire)
        cleanup.push_async_callback(link.close)
        handlers = Handlers(Held(Client(link).workspace(workspace)), _OPTIONS)
        cleanup.callback(handlers.close)
        manager = StreamableHTTPSessionManager(
            handlers.server(), session_idle_timeout=IDLE_SECONDS, max_request_body_size=MAX_BODY_BYTES
        )
        await cleanup.enter_async_context(manager.run())
        requests = _Requests(manager.handle_request)
        yield requests
        await requests.answered()


class _Requests:
    """Knows what the SDK's transport is at work on, so as to end idle sessions and let last answers out."""

    def __init__(self, transport: ASGIApp) -> None:
        self._transport = transport
        self._under_way: Counter[bytes] = Counter()  # by session
        self._idle: dict[bytes, None] = {}  # longest first
        self._calls: set[asyncio.Future[None]] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(reversed(scope["headers"]))
        session, is_known = headers.get(_SESSION, b""), False

        async def note_session(message: Message) -> None:
            nonlocal session, is_known
            if message["type"] == "http.response.start" and message["status"] != 404:
                if not session and (new := dict(message.get("headers", ())).get(_SESSION)):
                    self._under_way.subtract([session])
                    self._under_way[session := new] += 1
                is_known = bool(session) and scope["method"] != "DELETE"
            await send(message)

        answered = asyncio.get_running_loop().create_future()
        if scope["method"] == "POST" and headers.get(b"mcp-method") != b"subscriptions/listen":
            self._calls.add(answered)
        self._under_way[session] += 1
        self._idle.pop(session, None)
        try:
            await self._transport(scope, receive, note_session)
        finally:
            answered.set_result(None)
            self._calls.discard(answered)
            self._under_way[session] -= 1
            if not self._under_way[session]:
                del self._under_way[session]
                if is_known:
                    self._idle[session] = None
        if len(self._idle) > MAX_IDLE_SESSIONS:
            await self._end(next(iter(self._idle)), scope)

    async def _end(self, session: bytes, like: Scope) -> None:
        """As its client should have. That client's next request gets 404, and it starts a new one."""

        async def no_body() -> Message:
            return {"type": "http.request"}

        async def ignore(_: Message) -> None:
            pass

        del self._idle[session]
        await self._transport({**like, "method": "DELETE", "headers": [(_SESSION, session)]}, no_body, ignore)

    async def answered(self) -> None:
        if self._calls:
            await asyncio.wait(self._calls, timeout=PARTING_SECONDS)
