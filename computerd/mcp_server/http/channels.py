"""The ways back to a client, as the SDK's server expects them: a request's own, and a session's."""

import asyncio
import functools
import itertools
from collections.abc import Mapping
from typing import Any

import anyio
from mcp import types
from mcp.server.connection import Connection
from mcp.server.lowlevel import Server
from mcp.server.runner import ServerRunner
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import MCPError, NoBackChannelError
from mcp.shared.jsonrpc_dispatcher import progress_token_from_params
from mcp.shared.transport_context import TransportContext

from computerd.mcp_server.http.reply import Reply

Params = Mapping[str, Any] | None
Answer = asyncio.Future[dict[str, Any] | types.ErrorData]
NO_ANSWER = types.ErrorData(code=types.CONNECTION_CLOSED, message="The client went away")


class Session:
    """For clients from before the 2026-07-28 revision, which begin with a handshake."""

    def __init__(self, server: Server[Any], id: str) -> None:
        self.runner = ServerRunner(server, Connection.for_loop(self, session_id=id), None)
        self.running: dict[types.RequestId, asyncio.Task[Any]] = {}
        self.questions: dict[object, Answer] = {}  # requests to the client, by their ids
        self.question_ids = itertools.count()
        self.is_closed = False
        self._stream: tuple[Reply, asyncio.Future[None]] | None = None

    @property
    def is_idle(self) -> bool:
        return not self.running and not self._stream

    async def listen(self, reply: Reply) -> None:
        """The newest stream replaces an older one, whose connection may be dead without our knowing."""
        self._end_stream()
        stream = self._stream = reply, asyncio.get_running_loop().create_future()
        try:
            await reply.ping()
            await reply.outlasts(stream[1])
        finally:
            if self._stream is stream:
                self._stream = None
        await reply.finish(200)

    async def notify(self, method: str, params: Params, opts: CallOptions | None = None) -> None:
        if self._stream:
            await self._stream[0].event(method=method, params=dict(params or {}))

    async def send_raw_request(
        self, method: str, params: Params, opts: CallOptions | None = None
    ) -> dict[str, Any]:
        raise NoBackChannelError(method)  # a question belongs to the request that raised it

    def close(self) -> None:
        self.is_closed = True
        self._end_stream()
        for task in self.running.values():
            task.cancel()

    def _end_stream(self) -> None:
        if self._stream:
            self._stream[1].set_result(None)
            self._stream = None


class Exchange:
    """One message from the client. Only within a session can the client be asked something meanwhile."""

    message_metadata = None

    def __init__(self, reply: Reply, params: Params, session: Session | None) -> None:
        self._reply = reply
        self._session = session
        self._awaited: set[Answer] = set()
        self.request_id = reply.id
        self.progress_token = progress_token_from_params(params)
        self.transport = TransportContext(kind="streamable-http", can_send_request=session is not None)

    @property
    def can_send_request(self) -> bool:
        return self._session is not None and self._reply.is_open

    @functools.cached_property
    def cancel_requested(self) -> anyio.Event:
        """Never set: the handler's task is cancelled instead."""
        return anyio.Event()

    async def notify(self, method: str, params: Params, opts: CallOptions | None = None) -> None:
        await self._reply.event(method=method, params=dict(params or {}))

    async def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        if self.progress_token is not None:
            report = {
                "progressToken": self.progress_token,
                "progress": progress,
                "total": total,
                "message": message,
            }
            await self.notify(
                "notifications/progress", {key: it for key, it in report.items() if it is not None}
            )

    async def send_raw_request(
        self, method: str, params: Params, opts: CallOptions | None = None
    ) -> dict[str, Any]:
        if not self._session or not self._reply.is_open:
            raise NoBackChannelError(method)
        id = next(self._session.question_ids)
        awaited: Answer = asyncio.get_running_loop().create_future()
        self._session.questions[id] = awaited
        self._awaited.add(awaited)
        try:
            await self._reply.event(id=id, method=method, params=dict(params or {}))
            answer = await awaited
        except asyncio.CancelledError:
            await self.notify("notifications/cancelled", {"requestId": id})  # so that the client stops asking
            raise
        finally:
            del self._session.questions[id]
            self._awaited.discard(awaited)
        if isinstance(answer, types.ErrorData):
            raise MCPError.from_error_data(answer)
        return answer

    def abandon(self) -> None:
        """The client has gone, so no question of this request will be answered."""
        for awaited in self._awaited:
            if not awaited.done():
                awaited.set_result(NO_ANSWER)
