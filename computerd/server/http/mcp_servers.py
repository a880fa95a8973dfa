"""An MCP server for each token and workspace in use. So no token can reach another's MCP sessions.

Each is an ordinary client of the daemon, through a pipe, with its token's rights and no others.
"""

import asyncio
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
Receive, Send = Callable[[], Awaitable[Message]], Callable[[Message], Awaitable[None]]
App = Callable[[Message, Receive, Send], Awaitable[None]]  # ASGI
# From a wire to the daemon, a workspace and a session. The command line joins the two sides.
McpApp = Callable[[Wire, str, str], AbstractAsyncContextManager[App]]
IDLE_SECONDS = 3600


class _Server:
    def __init__(self) -> None:
        self.app: asyncio.Future[App] = asyncio.get_running_loop().create_future()
        self.stop = asyncio.Event()
        self.requests = 0
        self.used_at = 0.0


class McpServers:
    def __init__(
        self, make_app: McpApp, connect: Callable[[Wire, Token], Peer], most: int, most_for_a_workspace: int
    ) -> None:
        self._make_app = make_app
        self._connect = connect
        self._most = most
        self._most_for_a_workspace = most_for_a_workspace
        self._servers: dict[tuple[str, str, str], _Server] = {}  # least recently used first
        self._tasks = Tasks()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        admitted: Admitted = scope["state"]["admitted"]

        async def send_with_cors(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *admitted.cors]
            await send(message)

        key = admitted.workspace, admitted.token.id, admitted.session
        server = self._servers[key] = self._servers.pop(key, None) or self._start(key, admitted)
        server.requests += 1
        try:
            app = await asyncio.shield(server.app)
            await app(scope, receive, send_with_cors if admitted.cors else send)
        finally:
            server.requests -= 1
            server.used_at = asyncio.get_running_loop().time()

    def _start(self, key: tuple[str, str, str], admitted: Admitted) -> _Server:
        """Those at work are bounded by their connections. An idle one makes way, the same tenant's first."""
        alike = [each for each in self._servers if each[0] == admitted.workspace]
        if len(alike) >= self._most_for_a_workspace or len(self._servers) >= self._most:
            others = self._servers if len(alike) < self._most_for_a_workspace else ()
            if idle := next((each for each in (*alike, *others) if not self._servers[each].requests), None):
                self._servers.pop(idle).stop.set()
        server = _Server()
        self._tasks.spawn(self._run(key, server, admitted))
        return server

    async def _run(self, key: tuple[str, str, str], server: _Server, admitted: Admitted) -> None:
        ours, theirs = Pipe.pair()
        self._connect(ours, admitted.token).on_close[server] = server.stop.set
        try:
            async with self._make_app(theirs, admitted.workspace, admitted.session) as app:
                server.app.set_result(app)
                await server.stop.wait()
                self._forget(key, server)
        except Exception as error:
            rpc.log_fault(error)
        finally:
            self._forget(key, server)
            server.app.cancel()

    def _forget(self, key: tuple[str, str, str], server: _Server) -> None:
        if self._servers.get(key) is server:
            del self._servers[key]

    def stop_idle(self) -> None:
        unused_since = asyncio.get_running_loop().time() - IDLE_SECONDS
        for key, server in list(self._servers.items()):
            if not server.requests and server.used_at < unused_since:
                self._servers.pop(key).stop.set()

    async def wait(self, seconds: float) -> None:
        """Each ends with its pipe."""
        await self._tasks.wait(seconds)
