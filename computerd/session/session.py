"""A session: the owner of a log's tip, and of the heap and timers that the log stands for.

Its methods are for the workspace's actor, which calls one at a time.
"""

import asyncio
import contextlib
import functools
import sqlite3
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from computerd.errors import ComputerdError
from computerd.pool import images
from computerd.pool.isolate import IsolateGone
from computerd.protocol import records
from computerd.protocol.records import CellError
from computerd.session import continuation
from computerd.session.attempt import Attempt, Next
from computerd.session.continuation import Continuation
from computerd.session.execution import Execution
from computerd.session.heap import Heap, Purpose
from computerd.session.heap_images import HeapImages
from computerd.store import log, parked, sessions
from computerd.store.replication import Ended

if TYPE_CHECKING:
    from computerd.session.workspace import Workspace

LOOK_SECONDS = 10
LOOK_TOO_LONG = CellError("timeout", "looking at the heap took too long")
IS_WAITING = "a cell of this session is waiting: answer its pending calls, or cancel it"
OnReplay = Callable[[int, int], None] | None


class Session:
    def __init__(self, workspace: "Workspace", name: str) -> None:
        self.name = name
        self._workspace = workspace
        self._database = workspace.database
        self._images = workspace.pool.images
        self._heap = self._new_heap("run")
        self._tip = log.Tip()
        self._is_waiting = False  # as last read. A wait may be cancelled at any time, outside the actor

    @property
    def _owner(self) -> images.Owner:
        return self._owner_named(self.name)

    def _owner_named(self, name: str) -> images.Owner:
        return _owner_in(self._workspace, name)

    def _new_heap(self, purpose: Purpose) -> Heap:
        workspace = self._workspace
        whose = functools.partial(_owner_in, workspace, self.name)
        own_images = HeapImages(whose, self.name, self._database, workspace.pool)
        return Heap(self.name, self._database, workspace.pool, workspace.clock, own_images, purpose)

    @property
    def cells(self) -> int:
        """As far as is known without asking the file."""
        return self._tip.cells

    @property
    def may_be_waiting(self) -> bool:
        return self._is_waiting or self._heap.epoch != self._database.epoch

    @property
    def last_used(self) -> float:
        return self._heap.last_used

    @property
    def is_replaying(self) -> bool:
        return self._heap.is_catching_up

    @property
    def maps_image(self) -> bool:
        return self._heap.maps_image

    def pids(self) -> list[int]:
        return [process.pid for process in self._heap.processes()]

    def on_long_pause(self) -> None:
        self._heap.on_long_pause()

    def forget(self) -> None:
        """Drop all that is cached in memory. The log stays."""
        self._heap.drop()
        self._heap.epoch = None

    def retire(self) -> None:
        """The same, but keep an image of the heap."""
        self._heap.retire()
        self.forget()

    async def _load(self) -> int:
        """Returns the epoch. A heap that ran ahead of a failed commit is dropped here."""
        if self.may_be_waiting:
            self._tip, self._is_waiting = await self._database.run(self._read_tip, durable=False, size=0)
            if self._heap.epoch != self._database.epoch or not self._is_waiting:
                self.forget()
            self._heap.epoch = self._database.epoch
        assert self._heap.epoch is not None
        return self._heap.epoch

    def _read_tip(self, db: sqlite3.Connection) -> tuple[log.Tip, bool]:
        """A first cell that waits has already chosen the session's runtime."""
        tip, waits_in = log.tip(db, self.name), parked.runtime_of(db, self.name)
        return tip._replace(runtime=waits_in or tip.runtime), bool(waits_in)

    async def _wait_for(
        self, heap: Heap, tip: log.Tip, on_replay: OnReplay, *unless: "asyncio.Future[Any]"
    ) -> None:
        """Other sessions may have their turn meanwhile. Raises IsolateGone if replay fails."""
        catching_up = heap.catch_up(tip)
        heap.report_to(on_replay)
        try:
            await self._workspace.actor.wait(catching_up, *unless)
        finally:
            heap.report_to(None)
        if not any(each.done() for each in unless):
            heap.raise_failure()

    async def eval(self, attempt: Attempt) -> None:
        """Returns once the commit is queued. The attempt is answered when that is on disk."""
        epoch, has_run = await self._load(), False
        attempt.wait(self._tip.cells)
        answer = attempt.request.answer
        resumption = answer and await continuation.prepare(self._workspace, attempt, answer)
        attempt.stopped = attempt.stopped or self._refusal(is_new=not answer)
        try:
            while not attempt.stopped:
                if isolate := self._heap.at(self._tip.point):
                    attempt.on_stop, has_run = self._heap.interrupt, True
                    attempt.runtime = self._tip.runtime
                    where = self._workspace, attempt, isolate, epoch
                    if await self._run(Continuation(*where, resumption) if resumption else Execution(*where)):
                        return
                    continue
                await self._wait_for(self._heap, self._tip, attempt.request.on_replay, _stopping_of(attempt))
                # If a commit has failed meanwhile, start afresh, unless this attempt's ticks may be in it.
                if not has_run:
                    epoch = await self._load()
                    attempt.wait(self._tip.cells)
            attempt.refuse(attempt.stopped)
        finally:
            attempt.on_stop = None
            if self._is_waiting and has_run:
                self._workspace.evict(self.name)
            else:
                self._heap.rest()

    async def _run(self, execution: Execution) -> bool:
        """Whether that was the attempt's last execution."""
        step = await execution.run()
        if step is not Next.RUN_AGAIN:
            self._is_waiting = step is Next.PARK
        if step in (Next.COMMIT, Next.COMMIT_TICK):
            self._tip = execution.commit(self._tip)
            self._heap.advance(self._tip.point, execution.report)
        elif step is not Next.RUN_AGAIN:
            if not (execution.report.untouched or execution.report.undone):
                self._heap.roll_back()
            if step is Next.PARK:
                execution.park(self._tip)
            else:
                self._tip = self._tip.after_ticks(execution.record())
        is_behind = step is Next.RECORD_FAILURE and not self._heap.at(self._tip.point)
        if is_behind and self._workspace.pool.keeps_isolates:
            self._heap.catch_up(self._tip)
        return step in (Next.COMMIT, Next.PARK, Next.RECORD_FAILURE)

    def _refusal(self, *, is_new: bool) -> CellError | None:
        limits, tip = self._workspace.limits, self._tip
        if self._is_waiting and is_new:
            return CellError("busy", f"The cell was not run: {IS_WAITING}.", code="waiting")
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
        with contextlib.suppress(Ended):  # the fork has been made, and must not be tried again
            if await copy._load() == epoch and cells:
                await copy._heap.branch_from(self._heap, cells)
        for saving, image in self._images.under_way(self._owner).items():
            if image.point.cells <= cells and not copy.pids():
                await self._workspace.actor.wait(saving)
        self._images.share(self._owner, copy._owner, cells)

    async def rewind(self, count: int) -> str:
        """Returns the backup's name, or nothing if no cell was cut."""
        await self._load()
        if count:
            self._workspace.require_room()
        backup, tip = await self._database.run(
            lambda db: (sessions.rewind(db, self.name, count), log.tip(db, self.name)), writes=True
        )
        if backup:
            self._tip = tip
            self._heap.cut(count)
            self._leave_images_to(backup, beyond=count)
        return backup

    def _leave_images_to(self, backup: str, beyond: int = -1) -> None:
        self._workspace.forget(backup)
        self._images.share(self._owner, self._owner_named(backup))
        self._images.clear(self._owner, beyond)

    async def restore(self, wanted: str) -> str:
        """Returns the name of the backup that the replaced log becomes."""
        restored, backup = await self._database.run(
            lambda db: sessions.restore(db, self.name, wanted), writes=True
        )
        if backup:
            self._leave_images_to(backup)
        self._images.share(self._owner_named(restored), self._owner)
        self._images.clear(self._owner_named(restored))
        for name in self.name, restored:
            self._workspace.forget(name)
        return backup

    async def upgrade(self, on_replay: OnReplay) -> str:
        """Returns the backup's name, or nothing if the session already runs here in the newest runtime."""
        await self._load()
        if self._is_waiting:
            raise ComputerdError("busy", f"the session was not upgraded: {IS_WAITING}")
        if parent := await self._database.run(lambda db: sessions.backup_of(db, self.name), size=0):
            advice = "restore it or fork it, and upgrade that"
            raise ComputerdError(
                "invalid", f"{self.name!r} is a backup of {parent!r}, and stays as it is: {advice}"
            )
        newest = self._workspace.pool.runtime()
        if self._tip.runtime in (0, newest.version) and not await self._failure(self._heap, on_replay):
            self._heap.rest()
            return ""
        self._workspace.require_room()
        heap, epoch = self._new_heap("upgrade"), self._heap.epoch
        try:
            if failure := await self._failure(heap, on_replay):
                why = f"the session was not upgraded, and stays as it was. {failure.message}"
                raise ComputerdError("internal" if failure.kind == "crashed" else "diverged", why)
            backup, self._tip = await self._database.run(
                lambda db: (sessions.upgrade(db, self.name, newest), log.tip(db, self.name)),
                writes=True,
                epoch=epoch,
            )
            heap.purpose, heap.epoch = "run", epoch
            self._heap, heap = heap, self._heap
        finally:
            heap.drop()
        self._leave_images_to(backup)
        self._heap.rest()
        return backup

    async def _failure(self, heap: Heap, on_replay: OnReplay = None) -> CellError | None:
        """Bring that heap to the tip, and return the error if its replay fails."""
        try:
            await self._wait_for(heap, self._tip, on_replay)
        except IsolateGone as gone:
            return gone.error
        return None

    async def delete(self) -> None:
        """Images go first: after a crash in between, nothing would say whose they were."""
        for name in self.name, *await self._database.run(lambda db: sessions.backups(db, self.name), size=0):
            self._workspace.forget(name)
            self._images.clear(self._owner_named(name))
        for name in await self._database.run(lambda db: sessions.delete(db, self.name), writes=True):
            self._workspace.forget(name)

    async def look(
        self, shape: Any, on_replay: OnReplay, unwanted: "asyncio.Future[Any]", **params: Any
    ) -> Any:
        """Ask a copy of the heap, which is then thrown away. It gives up once `unwanted` is done."""
        try:
            await self._load()
            while not (isolate := self._heap.at(self._tip.point)):
                await self._wait_for(self._heap, self._tip, on_replay, unwanted)
                if unwanted.done():
                    return None
                await self._load()
            copy = await self._workspace.pool.fork(isolate)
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
        heap = self._new_heap("verify")
        try:
            await self._wait_for(heap, tip, None)
        except IsolateGone as gone:
            return tip.cells, gone.error
        except Ended:
            raise  # it says nothing of the log
        except ComputerdError as error:
            return tip.cells, CellError("crashed", error.message, code=error.code)
        finally:
            heap.drop()
        return tip.cells, None


def _stopping_of(attempt: Attempt) -> "asyncio.Future[None]":
    stopping = asyncio.get_running_loop().create_future()
    attempt.on_stop = lambda _: None if stopping.done() else stopping.set_result(None)
    return stopping


def _owner_in(workspace: "Workspace", session: str) -> images.Owner:
    return images.owner(workspace.name, session, workspace.lease.id)
