"""A session: the owner of a log's tip, and of the heap and timers that the log stands for.

Its methods are for the workspace's actor, which calls one at a time.
"""

import contextlib
from typing import TYPE_CHECKING, Any

from computerd.errors import ComputerdError
from computerd.pool.isolate import IsolateGone
from computerd.protocol import records
from computerd.protocol.records import CellError
from computerd.session.attempt import Attempt, Next
from computerd.session.execution import Execution
from computerd.session.heap import Heap
from computerd.store import log, sessions

if TYPE_CHECKING:
    from computerd.session.workspace import Workspace

LOOK_SECONDS = 10
LOOK_TOO_LONG = CellError("timeout", "looking at the heap took too long")


class Session:
    def __init__(self, workspace: "Workspace", name: str) -> None:
        self.name = name
        self._workspace = workspace
        self._database = workspace.database
        self._heap = self._new_heap()
        self._tip = log.Tip()
        self._epoch: int | None = None  # the database's, when the tip was read

    def _new_heap(self, *, from_source: bool = False) -> Heap:
        workspace = self._workspace
        return Heap(self.name, workspace.database, workspace.pool, workspace.clock, from_source=from_source)

    @property
    def cells(self) -> int:
        """As far as is known without asking the file."""
        return self._tip.cells

    @property
    def last_used(self) -> float:
        return self._heap.last_used

    def pids(self) -> list[int]:
        return [process.pid for process in self._heap.processes()]

    def forget(self) -> None:
        """Drop all that is cached. The log stays."""
        self._heap.drop()
        self._epoch = None

    async def _load(self) -> int:
        """Returns the epoch. A heap that ran ahead of a failed commit is dropped here."""
        if self._epoch != self._database.epoch:
            self.forget()
            self._tip = await self._database.run(lambda db: log.tip(db, self.name), durable=False, size=0)
            self._epoch = self._database.epoch
        assert self._epoch is not None
        return self._epoch

    async def eval(self, attempt: Attempt) -> None:
        """Returns once the commit is queued. The attempt is answered when that is on disk."""
        epoch = await self._load()
        attempt.wait(self._tip.cells)
        attempt.stopped = attempt.stopped or self._refusal()
        attempt.on_stop = self._heap.interrupt
        try:
            while not attempt.stopped:
                isolate = await self._heap.at(self._tip.point, attempt.request.on_replay)
                if not attempt.stopped and await self._run(
                    Execution(self._workspace, attempt, isolate, epoch)
                ):
                    return
            attempt.refuse(attempt.stopped)
        finally:
            attempt.on_stop = None
            self._heap.rest()

    async def _run(self, execution: Execution) -> bool:
        """Whether that was the attempt's last execution."""
        step = await execution.run()
        if step in (Next.COMMIT, Next.COMMIT_TICK):
            self._tip = execution.commit(self._tip)
            self._heap.advance(self._tip.point, execution.report.replay_seconds)
        elif step in (Next.RECORD_FAILURE, Next.CANCEL_TIMER):
            if not (execution.report.untouched or execution.report.undone):
                self._heap.roll_back()
            self._tip = self._tip.after_ticks(execution.record())
        if step is Next.RECORD_FAILURE and self._workspace.pool.keeps_isolates:
            with contextlib.suppress(IsolateGone, ComputerdError):  # the next eval would say why
                await self._heap.at(self._tip.point)
        return step in (Next.COMMIT, Next.RECORD_FAILURE)

    def _refusal(self) -> CellError | None:
        limits, tip = self._workspace.limits, self._tip
        if self._workspace.free_bytes <= 0:
            key, advice = "max_workspace_bytes", "The workspace is full: delete files or sessions"
        elif tip.cells >= limits.max_session_cells or tip.log_bytes >= limits.max_session_bytes:
            key = "max_session_cells" if tip.cells >= limits.max_session_cells else "max_session_bytes"
            advice = "The session's log is full: rewind or reset it, or use another session"
        else:
            return None
        return CellError("limit", f"{advice}. {key} is {getattr(limits, key)}.", code=key)

    async def fork(self, name: str, at: int | None) -> None:
        epoch = await self._load()
        self._workspace.require_room()
        cells = self._tip.cells if at is None else at
        await self._database.run(
            lambda db: sessions.fork(db, self.name, name, cells), writes=True, epoch=epoch
        )
        copy = self._workspace.session(name)
        copy.forget()
        if await copy._load() == epoch:
            await copy._heap.branch_from(self._heap, cells)

    async def rewind(self, count: int) -> str:
        """Returns the backup's name, or nothing if no cell was cut."""
        await self._load()
        if count:
            self._workspace.require_room()
        backup, self._tip = await self._database.run(
            lambda db: (sessions.rewind(db, self.name, count), log.tip(db, self.name)), writes=True
        )
        self._heap.cut(count)
        self._workspace.evict(backup)
        return backup

    async def restore(self, wanted: str) -> str:
        """Returns the name of the backup that the replaced log becomes."""
        restored, backup = await self._database.run(
            lambda db: sessions.restore(db, self.name, wanted), writes=True
        )
        for name in self.name, restored, backup:
            self._workspace.evict(name)
        return backup

    async def delete(self) -> None:
        for name in await self._database.run(lambda db: sessions.delete(db, self.name), writes=True):
            self._workspace.evict(name)

    async def look(self, shape: Any, **params: Any) -> Any:
        """Ask a copy of the heap, which is then thrown away."""
        await self._load()
        try:
            copy = await self._workspace.pool.fork(await self._heap.at(self._tip.point))
            alarm = self._workspace.clock.call_later(LOOK_SECONDS, lambda: copy.kill(LOOK_TOO_LONG))
            try:
                return records.decode(await copy.ask("look", "answer", **params), type=shape)
            finally:
                alarm.cancel()
                copy.kill()
        except IsolateGone as gone:
            code = "diverged" if gone.error.kind == "diverged" else "internal"
            raise ComputerdError(code, gone.error.message) from None
        finally:
            self._heap.rest()

    async def verify(self) -> tuple[int, CellError | None]:
        """Replay the log from source, in a heap of its own. Returns its length, and what went wrong."""
        tip = await self._database.run(lambda db: log.tip(db, self.name))
        heap = self._new_heap(from_source=True)
        try:
            await heap.at(tip.point)
        except IsolateGone as gone:
            return tip.cells, gone.error
        except ComputerdError as error:
            return tip.cells, CellError("crashed", error.message, code=error.code)
        finally:
            heap.drop()
        return tip.cells, None
