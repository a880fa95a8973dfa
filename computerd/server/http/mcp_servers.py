"""An MCP server for each token and workspace in use. So no token can reach another's MCP sessions.

Each is an ordinary client of the daemon, through a pipe, with its token's rights and no others.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import AbstractAsyncContextManager
from typing import Any

from computerd import rpc
from computerd.rpc.wire import Pipe, Wire
from computerd.server.http.admission import Admitted
from computerd.server.peer import Peer
from computerd.store.grants_file import Token
from computerd.tasks import Tasks

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Message, Receive, Send], Awaitable[None]]  # ASGI
# From a wire to the daemon and a workspace's name. The command line joins the two sides.
McpApp = Callable[[Wire, str], AbstractAsyncContextManager[App]]
Key = tuple[str, str]  # a token's id, and a workspace
IDLE_SECONDS = 3600
CLOSING_SECONDS = 5


class _Server:
    def __init__(self) -> None:
        self.app: asyncio.Future[App] = asyncio.get_running_loop().create_future()
        self.stop = asyncio.Event()
        self.requests = 0
        self.used_at = 0.0


class McpServers:
    """An ASGI application, for requests that have been admitted."""

    def __init__(self, make_app: McpApp, connect: Callable[[Wire, Token], Peer], most: int) -> None:
        self._make_app = make_app
        self._connect = connect
        self._most = most
        self._servers: dict[Key, _Server] = {}
        self._tasks = Tasks()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        admitted: Admitted = scope["state"]["admitted"]

        async def send_with_cors(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *admitted.cors]
            await send(message)

        key = admitted.token.id, admitted.workspace
        server = self._servers.get(key) or self._start(key, admitted)
        server.requests += 1
        try:
            app = await asyncio.shield(server.app)
            await app(scope, receive, send_with_cors if admitted.cors else send)
        finally:
            server.requests -= 1
            server.used_at = time.monotonic()

    def _start(self, key: Key, admitted: Admitted) -> _Server:
        """At the limit, the longest unused server stops. Busy ones are bounded by their connections."""
        if len(self._servers) >= self._most and (idle := self._idle()):
            self._servers.pop(min(idle, key=idle.__getitem__)).stop.set()
        server = self._servers[key] = _Server()
        self._tasks.spawn(self._run(key, server, admitted))
        return server

    def _idle(self) -> dict[Key, float]:
        return {key: server.used_at for key, server in self._servers.items() if not server.requests}

    async def _run(self, key: Key, server: _Server, admitted: Admitted) -> None:
        def stop() -> None:
            server.stop.set()
            if self._servers.get(key) is server:
                del self._servers[key]

        ours, theirs = Pipe.pair()
        self._connect(ours, admitted.token).on_close[server] = stop
        try:
            async with self._make_app(theirs, admitted.workspace) as app:
                server.app.set_result(app)
                await server.stop.wait()
        except Exception as error:
            rpc.log_fault(error)
        finally:
            stop()
            server.app.cancel()

    def stop_idle(self) -> None:
        for key, used_at in self._idle().items():
            if used_at < time.monotonic() - IDLE_SECONDS:
                self._servers.pop(key).stop.set()

    async def wait(self) -> None:
        """Wait for the servers, each of which ends when its pipe closes."""
        await self._tasks.wait(CLOSING_SECONDS)
