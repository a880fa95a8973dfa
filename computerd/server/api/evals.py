"""An eval, a script, or the answer to a waiting call: each becomes an attempt in its workspace's queue."""

import asyncio
import functools
from collections.abc import Awaitable, Callable

from computerd import fairness, rpc
from computerd.calls.waiting import Answer
from computerd.config import Limits
from computerd.errors import ComputerdError
from computerd.ownership import NotHere
from computerd.protocol import nodes, plain, values
from computerd.protocol.records import CellError, EvalAnswer, Outcome
from computerd.server import telemetry
from computerd.server.access import NOT_READING, WorkspaceAccess
from computerd.server.api import fields
from computerd.server.api.watcher import Watcher
from computerd.session.attempt import CANCELLED, Attempt, RunRequest
from computerd.session.workspace import Workspace
from computerd.tasks import Tasks

MAX_REQUEST_ID_BYTES = 256
UNREAD = CellError("busy", f"The cell was not run: {NOT_READING}.")


def submit(
    access: WorkspaceAccess,
    tasks: Tasks,
    session: str,
    *,
    timeoutMs: int,
    packed: bool,
    source: str = "",
    requestId: bytes = b"",
    watcher: rpc.Capability = None,
    input: rpc.Fields | None = None,
    run: Callable[[Workspace, Attempt], Awaitable[None]] | None = None,
) -> "asyncio.Future[rpc.Fields] | rpc.Fields":
    """Queue an eval, or a script if `session` is empty. Cancelling the future cancels it."""
    if len(requestId) > MAX_REQUEST_ID_BYTES:
        raise ComputerdError("invalid", f"a request id has at most {MAX_REQUEST_ID_BYTES} bytes")
    workspaces, limits = access.workspaces, access.workspaces.limits(access.name)
    timeout_ms = timeoutMs or min(limits.timeout_ms, limits.max_timeout_ms)
    grants = workspaces.grants(access.name, access.read_only)
    request = RunRequest(session, source, timeout_ms, grants, requestId, access.caller, run=run)
    call = _EvalCall(access, request, packed, _watcher(access, watcher, tasks), input)
    try:
        workspace = access.open()
        access.admit()
        refusal = _beyond("source", plain.text_bytes(source), "max_source_bytes", limits.max_source_bytes)
        refusal = refusal or _beyond("timeout", timeoutMs, "max_timeout_ms", limits.max_timeout_ms)
        if refusal is None:
            return call.queue_in(workspace)
    except ComputerdError as error:
        if error.code != "busy" or isinstance(error, NotHere):
            raise
        refusal = CellError("busy", f"The cell was not run: {error.message}.")
    known = workspaces.open.get(access.name)
    cells = known.sessions[session].cells if known and session in known.sessions else 0
    return {"outcome": fields.outcome(EvalAnswer(Outcome(error=refusal, execution_count=cells)), packed)}


async def continue_cell(
    access: WorkspaceAccess,
    tasks: Tasks,
    answer: Answer,
    *,
    packed: bool,
    watcher: rpc.Capability = None,
    value: rpc.Fields | None = None,
) -> rpc.Fields:
    """Queue the answer to a waiting call. Cancelling this cancels the cell, if that is running again."""
    workspaces = access.workspaces
    with access.holding() as workspace:
        if answer.verdict == "responded":
            answer.value = await fairness.run(nodes.size_of(value), _plain_value, value, workspace.limits)
        session = await workspace.session_waiting_for(answer.call_id)
    access.admit()
    request = RunRequest(session, "", 0, workspaces.grants(access.name, access.read_only), answer=answer)
    call = _EvalCall(access, request, packed, _watcher(access, watcher, tasks), None)
    return await call.queue_in(access.open())


def _watcher(access: WorkspaceAccess, capability: rpc.Capability, tasks: Tasks) -> Watcher | None:
    return None if capability is None else Watcher(capability, tasks, access.fence())


class _EvalCall:
    """The client's side of an attempt."""

    def __init__(
        self,
        access: WorkspaceAccess,
        request: RunRequest,
        packed: bool,
        watcher: Watcher | None,
        input: rpc.Fields | None,
    ) -> None:
        self._access = access
        self._request = request
        self._packed = packed
        self._watcher = watcher
        self._input = input
        self._received = access.workspaces.clock.steady()
        self._results: asyncio.Future[rpc.Fields] = asyncio.get_running_loop().create_future()
        if watcher:
            request.on_log, request.on_replay = watcher.log, watcher.replaying

    def queue_in(self, workspace: Workspace) -> "asyncio.Future[rpc.Fields]":
        attempt = Attempt(self._request, workspace.clock, self._answer)
        workspace.submit(attempt, self._access.peer, functools.partial(self._prepare, workspace, attempt))
        self._results.add_done_callback(functools.partial(self._cancel_if_asked, workspace, attempt))
        return self._results

    async def _prepare(self, workspace: Workspace, attempt: Attempt) -> bool:
        access = self._access
        if not access.peer.is_ready and not await access.client_is_ready(workspace, lambda: attempt.stopped):
            attempt.stop(UNREAD)
            return False
        if self._request.answer:  # its provider may have come back since
            self._request.grants = access.workspaces.grants(access.name, access.read_only)
        if field := self._input:
            self._request.input = await fairness.run(
                nodes.size_of(field), _packed_input, field, workspace.limits
            )
        return True

    def _cancel_if_asked(self, workspace: Workspace, attempt: Attempt, _: object) -> None:
        """A disconnect cancels the call too, but the cell goes on: its outcome can be asked for again."""
        if self._results.cancelled() and not self._access.peer.gone:
            workspace.stop_attempts(CANCELLED, lambda each: each is attempt)

    def _answer(self, answer: EvalAnswer | Exception) -> None:
        results, workspaces = self._results, self._access.workspaces
        if self._watcher:
            self._watcher.close()
        if isinstance(answer, Exception):
            if not results.done():
                results.set_exception(answer)
            return
        if not results.done():
            results.set_result({"outcome": fields.outcome(answer, self._packed)})
        workspaces.pool.refill()
        seconds = workspaces.clock.steady() - self._received
        telemetry.evaluated(self._access.name, self._request.session, answer.outcome, seconds)


def _beyond(what: str, asked: int, key: str, limit: int) -> CellError | None:
    if asked <= limit:
        return None
    return CellError(
        "limit", f"The cell was not run: its {what} of {asked} exceeds {key} ({limit}).", code=key
    )


def _packed_input(field: rpc.Fields, limits: Limits) -> bytes:
    value = _plain_value(field, limits, "input")
    return b"" if value == values.UNDEFINED_VALUE else values.pack(value)


def _plain_value(field: rpc.Fields | None, limits: Limits, what: str = "value") -> object:
    try:
        return plain.Walk(limits.max_payload_bytes).normalize(nodes.from_field(field))
    except plain.TooLarge:
        limit = f"max_payload_bytes ({limits.max_payload_bytes})"
        raise ComputerdError("invalid", f"the {what} is larger than {limit}") from None
    except (ValueError, TypeError) as error:
        raise ComputerdError("invalid", f"in the {what}, {error}") from None
