"""What one `Workspace` capability stands for, and the requests that can be made under it."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from computerd import rpc
from computerd.errors import ComputerdError
from computerd.pool.transcript import Watcher
from computerd.protocol import plain
from computerd.protocol.records import CellError, Outcome
from computerd.rpc.pace import Pace
from computerd.server.api import fields
from computerd.server.peer import Peer
from computerd.session.session import CANCELLED, Evaluation, Request
from computerd.session.workspace import Workspace
from computerd.session.workspaces import Workspaces

T = TypeVar("T")
MAX_REQUEST_ID_BYTES = 256


@dataclass(frozen=True, slots=True)
class WorkspaceAccess:
    workspaces: Workspaces
    peer: Peer
    name: str
    caller: str  # the token of the evaluation whose host function holds the capability
    read_only: bool = False

    @property
    def pace(self) -> Pace:
        return self.workspaces.traffic.pace_of(self.name)

    def open(self) -> Workspace:
        """Give it work before the next `await`. To keep it longer, use `workspaces.holding`."""
        return self.workspaces.get(self.name, self.caller)

    def require_writable(self) -> None:
        if self.read_only:
            raise ComputerdError("readOnly", "this workspace capability is read-only")

    def owing(self, size: int) -> contextlib.AbstractContextManager[None]:
        """For work that has just been given to the workspace's database."""
        workspace = self.workspaces.open.get(self.name)
        if workspace is None or workspace.admitted.done():
            return self.peer.owing(size)
        return self.peer.owing_unless_stuck(size, workspace.admitted)

    @contextlib.asynccontextmanager
    async def large_read(self) -> AsyncIterator[None]:
        """Bounds what a client's calls read into memory before it has taken their answers."""
        async with self.peer.large_reads:
            await self.peer.caught_up()
            if self.pace.must_rest:
                await self.pace.rest()
            yield

    def in_turn(self, work: Callable[[Workspace], Awaitable[T]]) -> "asyncio.Future[T]":
        """Let the workspace's actor do `work`, between evals."""
        self.workspaces.admit(self.name, self.caller)
        workspace = self.open()
        return workspace.in_turn(lambda: work(workspace), self.peer)

    def evaluate(
        self,
        session: str,
        *,
        timeoutMs: int,
        packed: bool,
        source: str = "",
        requestId: bytes = b"",
        watcher: rpc.Capability = None,
        input: bytes = b"",
    ) -> "asyncio.Future[rpc.Fields] | rpc.Fields":
        """Queue an eval, or a script if `session` is empty. Cancelling the future cancels it."""
        if len(requestId) > MAX_REQUEST_ID_BYTES:
            raise ComputerdError("invalid", f"a request id has at most {MAX_REQUEST_ID_BYTES} bytes")
        answer: asyncio.Future[rpc.Fields] = asyncio.get_running_loop().create_future()

        def reply(outcome: Outcome) -> None:
            if not answer.done():
                answer.set_result({"outcome": fields.outcome(outcome, packed)})

        limits = self.workspaces.config.limits
        key = session.encode() + b"\0" + requestId if requestId else None
        timeout_ms = timeoutMs or min(limits.timeout_ms, limits.max_timeout_ms)
        request = Request(
            session,
            source,
            timeout_ms,
            key,
            Watcher(watcher, self.pace) if watcher is not None else None,
            self.peer,
            self.caller,
            input,
        )
        try:
            workspace = self.open()
            self.workspaces.admit(self.name, self.caller)
            refusal = _beyond("source", plain.text_bytes(source), "max_source_bytes", limits.max_source_bytes)
            refusal = refusal or _beyond("timeout", timeoutMs, "max_timeout_ms", limits.max_timeout_ms)
            if refusal is None:
                evaluation = Evaluation(
                    workspace, request, self.workspaces.grants(self.name, self.read_only), reply
                )
                workspace.submit(evaluation)
                answer.add_done_callback(functools.partial(self._cancel_if_asked, evaluation))
                return answer
        except ComputerdError as error:
            if error.code != "busy":
                raise
            refusal = CellError("busy", f"The cell was not run: {error.message}.")
        known = self.workspaces.open.get(self.name)
        count = known.sessions[session].tip.cells if known and session in known.sessions else 0
        return {"outcome": fields.outcome(Outcome(error=refusal, execution_count=count), packed)}

    def _cancel_if_asked(self, evaluation: Evaluation, answer: "asyncio.Future[rpc.Fields]") -> None:
        """A disconnect cancels the call too, but the cell goes on: its outcome can be asked for again."""
        if answer.cancelled() and not self.peer.gone:
            evaluation.stop(CANCELLED)


def _beyond(what: str, asked: int, key: str, limit: int) -> CellError | None:
    if asked <= limit:
        return None
    return CellError(
        "limit", f"The cell was not run: its {what} of {asked} exceeds {key} ({limit}).", code=key
    )
