"""What one `Workspace` capability stands for: which workspace, for which client, and with what rights."""

import asyncio
import contextlib
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from computerd.errors import ComputerdError
from computerd.hosts.provided import ProvidedModule, providing_token
from computerd.server.peer import Peer
from computerd.server.rights import Right
from computerd.server.routing import Fence, Lane
from computerd.session.workspace import Workspace
from computerd.session.workspaces import Workspaces

T = TypeVar("T")
NOT_READING = "its client has stopped reading answers"
DRAINING_PATIENCE_SECONDS = 2


@dataclass(frozen=True, slots=True)
class WorkspaceAccess:
    workspaces: Workspaces
    peer: Peer
    name: str
    caller: str  # the token of the execution whose host function holds the capability
    read_only: bool = False
    lane: Lane | None = None  # in a cluster

    def open(self) -> Workspace:
        """An idle workspace may be closed, so give it work before the next `await`, or use `holding`."""
        return self.workspaces.get(self.name, self.caller, creating=not self.read_only)

    def holding(self) -> contextlib.AbstractContextManager[Workspace]:
        return self.workspaces.holding(self.open())

    def admit(self) -> None:
        """Refuse work that the actor must not take."""
        self.workspaces.admit(self.name, (self.lane and self.lane.waiting_caller) or self.caller)

    def fence(self) -> Fence | None:
        """Get one as a call starts, and await it before sending the client anything ahead of the answer."""
        return self.lane.fence() if self.lane else None

    def require_writable(self) -> None:
        if self.read_only:
            raise ComputerdError("readOnly", "this workspace capability is read-only")

    @property
    def may_approve(self) -> bool:
        return self.peer.right >= Right.APPROVE and not self.read_only

    def provide(self, name: str, module: ProvidedModule) -> None:
        """It ends with the connection. A workspace's token replaces only what it provided itself."""
        peer = self.peer
        if peer.token and peer.own_workspace:
            present = self.workspaces.provided.get(self.name, {}).get(name)
            if present and providing_token(present) != peer.token.id:
                raise ComputerdError(
                    "exists", f"{name} is provided by another client, whose calls are its own"
                )
            module.token, module.token_may_approve = peer.token.id, peer.token.may_approve
        peer.on_close[self.name, name] = self.workspaces.provide(self.name, name, module)

    def in_turn(self, work: Callable[[Workspace], Awaitable[T]], *sessions: str) -> "asyncio.Future[T]":
        """Let the workspace's actor do `work`, between evals. It touches only those sessions."""
        self.admit()
        workspace = self.open()
        return workspace.in_turn(lambda: work(workspace), self.peer, sessions)

    def owing(self, size: int) -> contextlib.AbstractContextManager[None]:
        """Count `size` bytes against the client, for work just given to the workspace's database."""
        workspace = self.workspaces.open.get(self.name)
        if workspace is None or workspace.admitted.done():
            return self.peer.owing(size)
        return self.peer.owing_unless_stuck(size, workspace.admitted)

    @contextlib.asynccontextmanager
    async def large_read(self) -> AsyncIterator[None]:
        """Bounds what a client's calls read into memory before it has taken their answers."""
        async with self.peer.large_reads:
            while not self.peer.is_ready:
                await self.peer.progress()
            yield

    async def read_record(self, read: Callable[[sqlite3.Connection, set[str]], T]) -> T:
        """`read` also gets the tokens of the executions that are under way."""
        with self.holding() as held:
            await asyncio.shield(held.admitted)  # it may need a place that another large read holds
            async with self.large_read():
                workspace = self.open()  # another, if that has been deleted
                running = {attempt.token for attempt in workspace.actor.attempts()}
                return await workspace.database.run(lambda db: read(db, running))

    async def client_is_ready(
        self, workspace: Workspace, give_up: Callable[[], object] = lambda: False
    ) -> bool:
        """Wait for a client that is behind with its reading, but not for long if that holds up others."""
        peer = self.peer
        while not peer.is_ready:
            patience = None
            if self.workspaces.draining:
                patience = DRAINING_PATIENCE_SECONDS - peer.seconds_behind
            elif any(errand.client is not peer for errand in workspace.actor.errands):
                patience = workspace.limits.call_timeout_ms / 1000 - peer.seconds_behind
            if give_up() or (patience is not None and patience <= 0):
                return False
            await peer.progress(workspace.actor.news, patience)
        return True
