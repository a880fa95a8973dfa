"""The MCP server of one token and workspace, as an ASGI application. The daemon has checked the request."""

import contextlib
import dataclasses
from collections.abc import AsyncIterator

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import ASGIApp

from computerd.client import Client
from computerd.client.link import Link
from computerd.mcp_server.server import Handlers, Options
from computerd.mcp_server.source import Held
from computerd.rpc.wire import Wire

MAX_BODY_BYTES = 16 << 20
_OPTIONS = Options(structured=True, watch_seconds=30, max_kept_bytes=8 << 20)


@contextlib.asynccontextmanager
async def application(wire: Wire, workspace: str, session: str) -> AsyncIterator[ASGIApp]:
    async with contextlib.AsyncExitStack() as cleanup:
        link = Link(wire)
        cleanup.push_async_callback(link.close)
        options = dataclasses.replace(_OPTIONS, session=session)
        handlers = Handlers(Held(Client(link).workspace(workspace)), options)
        cleanup.callback(handlers.close)
        manager = StreamableHTTPSessionManager(handlers.server(), max_request_body_size=MAX_BODY_BYTES)
        await cleanup.enter_async_context(manager.run())
        yield manager.handle_request
