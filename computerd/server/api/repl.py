"""The `Repl` capability. The schema specifies what each method means."""

import asyncio
from typing import Any, ClassVar

from computerd import rpc
from computerd.errors import ComputerdError
from computerd.pool.isolate import IsolateGone
from computerd.protocol import records
from computerd.rpc import Fields
from computerd.rpc.pace import DEBT_PER_FORK
from computerd.rpc.structs import Rows
from computerd.server.access import WorkspaceAccess
from computerd.server.api import fields
from computerd.server.api.service import WorkspaceBound
from computerd.session.session import CANCELLED, Evaluation
from computerd.session.workspace import NOT_READING, Workspace
from computerd.store import history, log, sessions
from computerd.store.folder import check_name

LOOK_SECONDS = 10
Answer = asyncio.Future[Fields]


class ReplService(WorkspaceBound):
    interface = "computer.Repl"
    queueing = frozenset({"eval", "cancel", "fork", "rewind", "reset", "restore", "delete"})
    prompt: ClassVar = {"cancel": 0}

    def __init__(self, access: WorkspaceAccess, name: str) -> None:
        super().__init__(access)
        self._unchecked_name = name
        self._checked = False

    @property
    def _name(self) -> str:
        if not self._checked:
            check_name(self._unchecked_name, "session")
            self._checked = True
        return self._unchecked_name

    def _writable_name(self) -> str:
        self._access.require_writable()
        return self._name

    @rpc.method
    def eval_context(self, **params: Any) -> Answer | Fields:
        return self._access.evaluate(self._writable_name(), **params)

    @rpc.method
    def cancel_context(self) -> None:
        name = self._writable_name()
        for job in self._access.open().jobs:
            if isinstance(job, Evaluation) and job.request.session == name:
                job.stop(CANCELLED)

    @rpc.method
    def history_context(self, start: int, limit: int, packed: bool) -> "asyncio.Task[Fields]":
        name = self._name

        async def read() -> Fields:
            access = self._access
            with access.workspaces.holding(access.name, access.caller) as held:
                await asyncio.shield(held.admitted)  # it may need a place that another large read holds
                async with access.large_read():
                    workspace = access.open()  # another, if that has been deleted
                    running = {job.token for job in workspace.jobs if isinstance(job, Evaluation)}
                    entries, following = await workspace.database.run(
                        lambda db: history.page(db, name, start, limit, running)
                    )
            rows = Rows(entries, lambda entry: fields.history_entry(entry, packed))
            return {"page": {"entries": rows, "next": following}}

        return rpc.spawn(read())

    @rpc.method
    def fork_context(self, at: int, name: str = "") -> Answer:
        origin = self._writable_name()
        check_name(name, "session")

        async def fork(workspace: Workspace) -> Fields:
            session = await workspace.session(origin)
            workspace.require_room()
            cells = session.tip.cells if at < 0 else at
            await workspace.database.run(
                lambda db: sessions.fork(db, origin, name, cells), writes=True, epoch=session.epoch
            )
            workspace.forget(name)
            heap = (await workspace.session(name)).heap
            workspace.pace.add_debt(DEBT_PER_FORK)
            heap.branch_from(session.heap, cells)
            await heap.settled()
            return {}

        return self._access.in_turn(fork)

    @rpc.method
    def rewind_context(self, count: int) -> Answer:
        return self._rewind(count)

    @rpc.method
    def reset_context(self) -> Answer:
        return self._rewind(0)

    def _rewind(self, count: int) -> Answer:
        name = self._writable_name()

        async def rewind(workspace: Workspace) -> Fields:
            session = await workspace.session(name)
            if count:
                workspace.require_room()
            backup, session.tip = await workspace.database.run(
                lambda db: (sessions.rewind(db, name, count), log.tip(db, name)), writes=True
            )
            workspace.forget(backup)
            session.heap.cut(count)
            session.timers.clear()
            return {"backup": backup}

        return self._access.in_turn(rewind)

    @rpc.method
    def restore_context(self, **params: str) -> Answer:
        name, wanted = self._writable_name(), params.get("from", "")

        async def restore(workspace: Workspace) -> Fields:
            restored, backup = await workspace.database.run(
                lambda db: sessions.restore(db, name, wanted), writes=True
            )
            for each in name, restored, backup:
                workspace.forget(each)
            return {"backup": backup}

        return self._access.in_turn(restore)

    @rpc.method
    def delete_context(self) -> Answer:
        name = self._writable_name()

        async def delete(workspace: Workspace) -> Fields:
            for each in await workspace.database.run(lambda db: sessions.delete(db, name), writes=True):
                workspace.forget(each)
            return {}

        return self._access.in_turn(delete)

    @rpc.method
    async def variables_context(self) -> Fields:
        rows = await self._look(list[tuple[str, str, str]], variables=True)
        return {"variables": Rows(rows, lambda row: {"name": row[0], "type": row[1], "preview": row[2]})}

    @rpc.method
    async def complete_context(self, expression: str = "") -> Fields:
        return {"names": [name for (name,) in await self._look(list[tuple[str]], expression=expression)]}

    def _look(self, shape: Any, **params: Any) -> "asyncio.Future[Any]":
        name = self._name

        async def look(workspace: Workspace) -> Any:
            if not await workspace.has_room_for(self._peer):
                raise ComputerdError("busy", NOT_READING)
            session = await workspace.session(name)
            workspace.pace.add_debt(DEBT_PER_FORK)
            try:
                copy = await workspace.pool.fork(await session.heap.at(session.tip.cells))
                late = records.CellError("timeout", "looking at the heap took too long")
                watchdog = asyncio.get_running_loop().call_later(LOOK_SECONDS, copy.kill, late)
                try:
                    return records.decode(await copy.ask("look", "answer", **params), type=shape)
                finally:
                    watchdog.cancel()
                    copy.kill()
            except IsolateGone as gone:
                raise ComputerdError(
                    "diverged" if gone.error.kind == "diverged" else "internal", gone.error.message
                ) from None
            finally:
                session.heap.rest()

        return self._access.in_turn(look)
