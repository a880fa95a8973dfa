"""Routes a token's requests: to a session in the handshake era, and each by itself from 2026-07-28 on."""

import asyncio
import contextlib
import secrets
from collections.abc import Awaitable
from typing import Any

import msgspec
from mcp import types
from mcp.server.connection import Connection
from mcp.server.lowlevel import Server
from mcp.server.runner import ServerRunner
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER, REQUEST_CANCELLED, check_accept_headers
from mcp.shared import inbound
from mcp.shared.jsonrpc_dispatcher import cancelled_request_id_from_params, handler_exception_to_error_data
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from computerd import rpc
from computerd.mcp_server.http.channels import Exchange, Session
from computerd.mcp_server.http.intake import Budget, Intake, Message, Rejected
from computerd.mcp_server.http.reply import Reply
from computerd.tasks import Tasks

MAX_IDLE_SESSIONS = 1024  # many clients never end theirs
MAX_HANDSHAKE_BYTES = 32 << 10  # a session keeps it
PARTING_SECONDS = 2
Outcome = dict[str, Any] | types.ErrorData
Handling = asyncio.Task[Outcome]
_FAULT = types.ErrorData(code=types.INTERNAL_ERROR, message="The request met a fault, which has been logged")
_CANCELLED = types.ErrorData(code=REQUEST_CANCELLED, message="Request cancelled")


class Endpoint:
    """An ASGI application."""

    def __init__(self, server: Server[Any]) -> None:
        self._server = server
        self._sessions: dict[str, Session] = {}  # least recently used first
        self._budget = Budget()
        self._calls, self._subscriptions = Tasks(), Tasks()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, reply = Request(scope, receive), Reply(receive, send)
        version = request.headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER)
        has_sessions = version is None or version in HANDSHAKE_PROTOCOL_VERSIONS
        takes_json, takes_events = check_accept_headers(request)
        try:
            if request.method == "DELETE" and has_sessions:
                self._sessions.pop(self._session_id(request)).close()
                await reply.finish(200)
            elif request.method == "GET" and has_sessions:
                if not takes_events:
                    raise Rejected(406, "The client must accept text/event-stream")
                await self._sessions[self._session_id(request)].listen(reply)
            elif request.method != "POST":
                reply.headers.append((b"allow", b"GET, POST, DELETE" if has_sessions else b"POST"))
                raise Rejected(405, "Method not allowed")
            else:
                with contextlib.closing(Intake(self._budget)) as intake:
                    message = await intake.read(request)
                    reply.id = None if message.id is msgspec.UNSET or not message.method else message.id
                    if not (takes_json and takes_events):
                        raise Rejected(406, "The client must accept application/json and text/event-stream")
                    post = self._post_in_session if has_sessions else self._post_alone
                    await post(request, message, reply, intake)
        except Rejected as rejected:
            await reply.fail(rejected.status, rejected.error)

    async def close(self) -> None:
        """Calls that are about to be answered have a moment for that."""
        await self._calls.wait(PARTING_SECONDS)
        self._calls.cancel()
        self._subscriptions.cancel()
        while self._sessions:
            self._sessions.popitem()[1].close()

    def _session_id(self, request: Request) -> str:
        if (id := request.headers.get(MCP_SESSION_ID_HEADER)) is None:
            raise Rejected(400, "The header Mcp-Session-Id is missing: begin with `initialize`")
        if id not in self._sessions:
            raise Rejected(404, "Session not found")
        self._sessions[id] = self._sessions.pop(id)
        return id

    async def _post_in_session(
        self, request: Request, message: Message, reply: Reply, intake: Intake
    ) -> None:
        if message.method == "initialize" and reply.id is not None:
            return await self._begin_session(message, reply, intake)
        session = self._sessions[self._session_id(request)]
        if message.method is None:
            _pass_answer(session, message)
            return await reply.finish(202)
        exchange = Exchange(reply, message.params, session)
        if (id := reply.id) is None:
            await reply.finish(202)
            return await _notify(session, exchange, message.method, message.params)
        if id in session.running:
            raise Rejected(400, "A request with that id is under way")
        work = session.runner.on_request(exchange, message.method, message.params)
        task = session.running[id] = _start(self._calls, work)
        task.add_done_callback(lambda _: session.running.pop(id))
        if not await reply.outlasts(task):  # in this era, a lost connection cancels nothing
            exchange.abandon()
            await asyncio.wait([task])
        elif task.cancelled() and not session.is_closed:  # the client did that, and expects no answer
            await reply.ping()
            await reply.finish(200)
        else:
            await _answer(reply, _outcome_of(task))

    async def _begin_session(self, message: Message, reply: Reply, intake: Intake) -> None:
        if intake.body_bytes > MAX_HANDSHAKE_BYTES:
            raise Rejected(413, f"`initialize` may have {MAX_HANDSHAKE_BYTES} bytes")
        session = Session(self._server, id := secrets.token_hex(16))
        work = session.runner.on_request(
            Exchange(reply, message.params, session), "initialize", message.params
        )
        await asyncio.wait([task := _start(self._calls, work)])
        if not isinstance(outcome := _outcome_of(task), types.ErrorData):
            self._sessions[id] = session
            reply.headers.append((MCP_SESSION_ID_HEADER.encode(), id.encode()))
            if len(self._sessions) > MAX_IDLE_SESSIONS:
                idle = [key for key, each in self._sessions.items() if each.is_idle]
                for key in idle[:-MAX_IDLE_SESSIONS]:
                    del self._sessions[key]
        await _answer(reply, outcome)

    async def _post_alone(self, request: Request, message: Message, reply: Reply, _: Intake) -> None:
        if message.method is None:
            raise Rejected(400, "The body must be a request or a notification")
        if reply.id is None:  # none has a meaning here: a client cancels by closing its connection
            version = request.headers[inbound.MCP_PROTOCOL_VERSION_HEADER]
            if rejection := inbound.unsupported_protocol_version_rejection(version):
                raise _rejected(rejection)
            return await reply.finish(202)
        if repeated := inbound.find_duplicated_routing_header(request.headers.items()):
            raise Rejected(400, f"The header {repeated} is repeated", types.HEADER_MISMATCH)
        route = inbound.classify_inbound_request(msgspec.structs.asdict(message), headers=request.headers)
        if isinstance(route, inbound.InboundLadderRejection):
            raise _rejected(route)
        client = Connection.from_envelope(
            route.protocol_version, route.client_info, route.client_capabilities
        )
        exchange = Exchange(reply, message.params, None)
        work = ServerRunner(self._server, client, None).on_request(exchange, message.method, message.params)
        task = _start(self._subscriptions if message.method == "subscriptions/listen" else self._calls, work)
        if not await reply.outlasts(task):
            task.cancel()
            return
        outcome, status = _outcome_of(task), 200
        if isinstance(outcome, types.ErrorData) and outcome.code != types.INVALID_PARAMS:
            status = inbound.ERROR_CODE_HTTP_STATUS.get(outcome.code, 200)
        await _answer(reply, outcome, status)


def _start(owner: Tasks, work: Awaitable[dict[str, Any]]) -> Handling:
    async def handle() -> Outcome:
        try:
            return await work
        except Exception as error:
            if expected := handler_exception_to_error_data(error):
                return expected
            rpc.log_fault(error)
            return _FAULT

    return owner.spawn(handle())


def _outcome_of(task: Handling) -> Outcome:
    return _CANCELLED if task.cancelled() else task.result()


async def _answer(reply: Reply, outcome: Outcome, status: int = 200) -> None:
    if isinstance(outcome, types.ErrorData):
        await reply.fail(status, outcome)
    else:
        await reply.finish(status, result=outcome)


def _rejected(rejection: inbound.InboundLadderRejection) -> Rejected:
    status = inbound.ERROR_CODE_HTTP_STATUS.get(rejection.code, 400)
    return Rejected(status, rejection.message, rejection.code, rejection.data)


def _pass_answer(session: Session, message: Message) -> None:
    if (awaited := session.questions.get(message.id)) and not awaited.done():
        error = message.error and types.ErrorData(code=message.error.code, message=message.error.message)
        awaited.set_result(error or message.result or {})


async def _notify(session: Session, exchange: Exchange, method: str, params: dict[str, Any] | None) -> None:
    if method != "notifications/cancelled":
        await session.runner.on_notify(exchange, method, params)
    elif (id := cancelled_request_id_from_params(params)) is not None and id in session.running:
        session.running[id].cancel()
