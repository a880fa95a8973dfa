"""The `Repl` capability."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import Any, ClassVar

from computerd import rpc
from computerd.errors import ComputerdError
from computerd.rpc import Fields
from computerd.rpc.structs import Rows
from computerd.server.access import NOT_READING, WorkspaceAccess
from computerd.server.api import evals, fields
from computerd.server.api.service import WorkspaceBound
from computerd.server.api.watcher import watching_replay
from computerd.session.session import OnReplay, Session
from computerd.session.workspace import Workspace
from computerd.store import history
from computerd.store.folder import check_name

Results = asyncio.Future[Fields]


class ReplService(WorkspaceBound):
    interface = "computer.Repl"
    prompt: ClassVar = {"cancel": 0}

    def __init__(self, access: WorkspaceAccess, name: str) -> None:
        super().__init__(access)
        self._unchecked_name = name

    @functools.cached_property
    def _name(self) -> str:
        return check_name(self._unchecked_name, "session")

    def _writable_name(self) -> str:
        self._access.require_writable()
        return self._name

    def _change(self, change: Callable[[Session], Awaitable[str | None]], *others: str) -> Results:
        """`change` may return the name of a backup."""
        name = self._writable_name()

        async def work(workspace: Workspace) -> Fields:
            backup = await change(workspace.session(name))
            return {} if backup is None else {"backup": backup}

        return self._access.in_turn(work, name, *others)

    @rpc.method
    def eval_context(self, **params: Any) -> Results | Fields:
        return evals.submit(self._access, self.tasks, self._writable_name(), **params)

    @rpc.method
    def cancel_context(self) -> "asyncio.Future[None] | None":
        name = self._writable_name()
        return self._access.open().cancel(name)

    @rpc.method
    def history_context(self, start: int, limit: int, packed: bool) -> "asyncio.Task[Fields]":
        name = self._name

        async def read() -> Fields:
            entries, following = await self._access.read_record(
                lambda db, running: history.of_session(db, name, start, limit, running)
            )
            return {"page": {"entries": fields.history_entries(entries, packed), "next": following}}

        return self.tasks.spawn(read())

    @rpc.method
    def fork_context(self, at: int, name: str = "") -> Results:
        self._writable_name()
        check_name(name, "session")
        return self._change(lambda session: session.fork(name, None if at < 0 else at), name)

    @rpc.method
    def rewind_context(self, count: int) -> Results:
        return self._change(lambda session: session.rewind(count))

    @rpc.method
    def reset_context(self) -> Results:
        return self._change(lambda session: session.rewind(0))

    @rpc.method
    def restore_context(self, **params: str) -> Results:
        return self._change(lambda session: session.restore(params.get("from", "")))

    @rpc.method
    def upgrade_context(self, watcher: rpc.Capability = None) -> Results:
        async def upgrade(session: Session) -> str:
            with watching_replay(watcher, self.tasks, self._access.fence()) as on_replay:
                return await session.upgrade(on_replay)

        return self._change(upgrade)

    @rpc.method
    def delete_context(self) -> Results:
        return self._change(Session.delete)

    @rpc.method
    def variables_context(self, watcher: rpc.Capability = None) -> Results:
        async def read() -> Fields:
            with watching_replay(watcher, self.tasks, self._access.fence()) as on_replay:
                rows = await self._look(list[tuple[str, str, str]], on_replay, variables=True)
            return {"variables": Rows(rows, lambda row: {"name": row[0], "type": row[1], "preview": row[2]})}

        return self.tasks.spawn(read())

    @rpc.method
    def complete_context(self, expression: str = "") -> Results:
        async def read() -> Fields:
            rows = await self._look(list[tuple[str]], None, expression=expression)
            return {"names": [name for (name,) in rows]}

        return self.tasks.spawn(read())

    def _look(self, shape: Any, on_replay: OnReplay, **params: Any) -> "asyncio.Future[Any]":
        name = self._name

        async def look(workspace: Workspace) -> Any:
            if not await self._access.client_is_ready(workspace):
                raise ComputerdError("busy", NOT_READING)
            return await workspace.session(name).look(shape, on_replay, answer, **params)

        answer = self._access.in_turn(look, name)
        return answer
