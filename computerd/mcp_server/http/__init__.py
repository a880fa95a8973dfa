"""Streamable HTTP for the MCP server of one token and workspace. The daemon has checked each request.

The SDK does all but the HTTP. Its own transport answers every call of a session with an event stream,
after which its client drops the connection, and that makes a call twice as slow as over stdio.
"""

import contextlib
from collections.abc import AsyncIterator

from starlette.types import ASGIApp

from computerd.client import Client
from computerd.client.link import Link
from computerd.mcp_server.http.endpoint import Endpoint
from computerd.mcp_server.server import Handlers, Options
from computerd.mcp_server.source import Held
from computerd.rpc.wire import Wire

_OPTIONS = Options(structured=True, watch_seconds=30, max_kept_bytes=8 << 20)


@contextlib.asynccontextmanager
async def application(wire: Wire, workspace: str) -> AsyncIterator[ASGIApp]:
    async with contextlib.AsyncExitStack() as cleanup:
        link = Link(wire)
        cleanup.push_async_callback(link.close)
        handlers = Handlers(Held(Client(link).workspace(workspace)), _OPTIONS)
        cleanup.callback(handlers.close)
        endpoint = Endpoint(handlers.server())
        cleanup.push_async_callback(endpoint.close)
        yield endpoint
