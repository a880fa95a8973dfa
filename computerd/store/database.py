"""A workspace's one connection.

Work runs in order on aiosqlite's thread, in one transaction that stays open until some work asks to
be durable. Work that queues up meanwhile goes as one batch, and so shares one sync.
"""

import asyncio
import contextlib
import errno
import sqlite3
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import aiosqlite

from computerd.errors import ComputerdError
from computerd.store import attempts, format, reserve
from computerd.store.replication import Ended, OneMachine, Replication
from computerd.store.shrinker import Shrinker
from computerd.store.whole_file import WholeFile

T = TypeVar("T")
Work = Callable[[sqlite3.Connection], T]
PATIENCE_SECONDS = 0.003
SMALL_BYTES = 64 << 10
QUICK_SECONDS = 0.001
QUICK_SYNCS = 3
COMMITS_PER_CHECKPOINT = 200
FAR_FROM_FULL_BYTES = 1 << 30  # more than can be written between two measurements
MEASURE_SECONDS = 0.1
# After these, the log lacks the frame that would mark the commit.
_UNWRITTEN = sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE


@dataclass(slots=True)
class _Queued:
    work: Work[Any]
    writes: bool
    durable: bool
    epoch: int | None
    future: "asyncio.Future[Any]"
    result: Any = None
    error: Exception | None = None


class _NotQuick(Exception):
    pass


_EXPECTED = ComputerdError, _NotQuick


class _Hurried:
    """The connection as work sees it on the loop's thread: it refuses statements once time is up."""

    __slots__ = ("_db", "_until")

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._until = time.monotonic() + QUICK_SECONDS

    def execute(self, statement: str, parameters: Any = ()) -> sqlite3.Cursor:
        if time.monotonic() > self._until:
            raise _NotQuick
        return self._db.execute(statement, parameters)

    def executemany(self, statement: str, rows: Any) -> sqlite3.Cursor:
        if time.monotonic() > self._until:
            raise _NotQuick
        return self._db.executemany(statement, rows)


def leave_loop(db: object) -> None:
    """For work that is about to wait for a disk. If it is on the loop, it starts again on the thread."""
    if isinstance(db, _Hurried):
        raise _NotQuick


class Database:
    def __init__(
        self, file: Path | Replication, after: Awaitable[object] | None, on_open: Work[None], max_bytes: int
    ) -> None:
        """The file is opened by the first work, once `after` is done."""
        self.replication: Replication = OneMachine(file) if isinstance(file, Path) else file
        self.is_replicated = self.replication.is_remote
        self.ended: str | None = None  # why nothing more can be done with it. Never on one machine
        self.may_create = True  # if not, a missing file reads as an empty workspace
        self.on_idle: Callable[[], None] = lambda: None
        self.make_way: Callable[[bool], Awaitable[None]] | None = None  # frees caches: some, or if true all
        self.epoch = 0  # how often uncommitted work has been lost; what was built on it is then void
        self.saves = 0  # the commits that were kept, or may have been
        self.used_bytes = 0  # exact only when the limit is near
        self.is_damaged = False  # then it is only read
        self._max_bytes = max_bytes
        self._measured_at = 0.0
        self._pages = self._pages_at_begin = 0  # in the file; exact only when a limit is near
        self._disk_room = 0.0
        self._commits = 0
        self._quick_syncs = 0  # in a row
        self._thread_epoch = 0
        self._disk_was_full = False  # when work was last lost
        self._must_give_up = False
        self._is_unshipped = False  # a commit made on the loop, where nothing may wait for the network
        self._in_doubt = False  # a commit that failed may still be in the log
        self._is_stand_in = False
        self._after = after
        self._on_open = on_open
        self._connection: aiosqlite.Connection | None = None
        self._db: sqlite3.Connection
        self._loop = asyncio.get_running_loop()
        self._patience: asyncio.TimerHandle | None = None
        self._jobs: list[_Queued] = []
        self._alone: _Queued | None = None
        self._pump: asyncio.Task[None] | None = None
        self._shrinker = Shrinker(self)
        self.file = WholeFile(self)

    @property
    def path(self) -> Path:
        return self.replication.path

    @property
    def may_exist(self) -> bool:
        return self.is_replicated or self.path.exists()

    def run(
        self,
        work: Work[T],
        *,
        writes: bool = False,
        durable: bool = True,
        epoch: int | None = None,
        patient: bool = False,
        overtakes: bool = False,
        size: int | None = None,
    ) -> "asyncio.Future[T]":
        """Queue `work`. It happens even if the future is cancelled, and not at all if it raises.

        With `durable`, the future waits until all that the work wrote or could see is on disk. With
        `epoch`, the work is refused if anything has been lost since that epoch.
        `patient` work waits a moment for more to share its sync. A read that `overtakes` need not see
        such work, and so need not end that wait.

        Give `size`, the bytes that it brings, for work whose statements each touch few rows, and which
        changes only the database. Small work costs less than waking the thread, so it is tried here and
        now. If that takes too long, it is undone and starts again on the thread.
        """
        job = _Queued(work, writes, durable, epoch, self._loop.create_future())
        is_next = self._pump is None and (overtakes or not self._jobs)
        if size is not None and size <= SMALL_BYTES and not patient and is_next and self._try_here(job):
            return job.future
        self._jobs.append(job)
        if not patient:
            self._start()
        elif self._patience is None:
            self._patience = self._loop.call_later(PATIENCE_SECONDS, self._start)
        return job.future

    def set_max_bytes(self, max_bytes: int) -> None:
        was, self._max_bytes = self._max_bytes, max_bytes
        if max_bytes < was and self._connection:  # `used_bytes` may have to be exact now
            self._measured_at = 0.0
            self.run(lambda _: self._measure(), durable=False).add_done_callback(asyncio.Future.exception)

    def run_alone(self, work: Work[T]) -> "asyncio.Future[T]":
        """For the shrinker: run `work` on the thread, outside any transaction. It must change no row.

        What it commits is shipped when it returns, so it must not checkpoint after a commit.
        """
        self._alone = _Queued(work, True, True, None, self._loop.create_future())
        self._start()
        return self._alone.future

    def is_confirmed(self, since: int) -> bool:
        return self.replication.is_confirmed(since)

    async def confirm(self, since: int) -> None:
        """For an answer to a request that came at that `moment`: raise unless this daemon may give it."""
        if not self.is_confirmed(since):
            await self.replication.confirm(since)

    def end(self) -> None:
        """The workspace is no longer this daemon's. All work that has not been committed is refused."""
        self.ended = self.ended or Ended().message

    def _try_here(self, job: _Queued) -> bool:
        if not self._connection or self._is_stand_in or self._in_doubt or self.ended:
            return False
        if job.durable and (self._db.in_transaction or self._quick_syncs < QUICK_SYNCS):
            return False
        self._run_batch([job], _Hurried(self._db))
        if isinstance(job.error, _NotQuick):
            job.error = None
            return False
        if self._is_unshipped:
            self._pump = self._loop.create_task(self._ship_and_drain(job, self._connection))
        else:
            self._answer([job])
        return True

    async def _ship_and_drain(self, job: _Queued, connection: aiosqlite.Connection) -> None:
        self._is_unshipped, is_shipped, batch = False, False, [job]
        with contextlib.suppress(Exception):  # the thread will meet it too, and report it
            is_shipped = await self.replication.try_ship()
        if is_shipped:
            self._finish_batch(batch)
        else:
            await connection._execute(self._finish_batch, batch)  # type: ignore[no-untyped-call]
        self._answer(batch)
        batch.clear()
        await self._drain()

    def _start(self) -> None:
        if self._patience:
            self._patience.cancel()
            self._patience = None
        if self._pump is None:
            self._pump = self._loop.create_task(self._drain())

    @property
    def idle(self) -> bool:
        return self._pump is None and not self._jobs

    @property
    def has_backlog(self) -> bool:
        return bool(self._jobs)

    async def close(self) -> None:
        await self._shrinker.close()
        self._start()
        while self._pump:
            await asyncio.shield(self._pump)
        if self._after:
            await self._after
        has_ended = bool(self.ended)
        if self.is_replicated:
            self.end()  # a reopening would not be the owner's
        await self.file.close()
        if self._connection:
            connection, self._connection = self._connection, None
            await connection._execute(self._disconnect, has_ended)  # type: ignore[no-untyped-call]
            await connection.close()

    async def _drain(self) -> None:
        while self._alone or (self._jobs and not self._patience):
            if self._alone:
                run, batch, self._alone = self._run_alone, [self._alone], None
            else:
                run, batch, self._jobs = self._run_batch, self._jobs, []
            try:
                if self._connection and self._is_stand_in and (self.may_create or self.file.is_installed):
                    self._thread_epoch += self.file.is_installed  # sessions were known to be empty
                    stand_in, self._connection = self._connection, None
                    await stand_in.close()
                connection = self._connection or await self._open()
                if self.make_way and self._disk_room <= FAR_FROM_FULL_BYTES:
                    await self.make_way(False)
                await connection._execute(run, batch, self._db)  # type: ignore[no-untyped-call]
            except Exception as error:
                _fail(batch, error)
            if self.make_way and self._thread_epoch != self.epoch and self._disk_was_full:
                await self.make_way(True)
            self._answer(batch)
            batch.clear()  # aiosqlite keeps it, and the work must not be freed on its thread: see rpc
        self._pump = None
        self.on_idle()

    def _answer(self, batch: list[_Queued]) -> None:
        self.epoch = self._thread_epoch
        if self._connection and not self._is_stand_in and not self.ended:
            self._shrinker.note(self._commits)
        for job in batch:
            if job.future.cancelled():
                continue
            if job.error is None:
                job.future.set_result(job.result)
            else:
                job.future.set_exception(job.error)
        if self.is_damaged and not self.ended and self.replication.may_be_repaired():
            self.end()
            self._must_give_up = True
        if self._must_give_up:
            self._must_give_up = False
            self.replication.give_up()

    async def admitted(self) -> None:
        if self._after:
            await self._after
            self._after = None
        self.require_not_ended()

    def require_not_ended(self) -> None:
        if self.ended:
            raise Ended(self.ended)

    async def _open(self) -> aiosqlite.Connection:
        async with self.file.installing:
            await self.admitted()
            self._connection = await aiosqlite.Connection(self._connect, iter_chunk_size=64)
        return self._connection

    # On the database's thread

    def _connect(self) -> sqlite3.Connection:
        self._is_stand_in = not self.may_create and not self.replication.exists()
        self._db = format.blank() if self._is_stand_in else self.replication.connect()
        try:
            self._on_open(self._db)
            self._ship(is_requested=False)
            self._measure()
        except BaseException:
            self._disconnect(untouched=True)
            raise
        return self._db

    def _disconnect(self, untouched: bool) -> None:
        if untouched or self.is_damaged:
            format.close_untouched(self._db, self.path)
        else:
            self._db.close()
        self.replication.close(is_sound=not self.is_damaged)

    def _ship(self, *, is_requested: bool = True) -> None:
        """The local file is ahead of what is durable until this returns. If it fails, that stays so."""
        try:
            self.replication.ship()
        except Exception as failure:
            error = explained(failure)
            self.ended, self._must_give_up = str(error), True
            if isinstance(error, ComputerdError) and error.code == "unknown":  # but later work is not
                self.ended = "the cluster's database (PostgreSQL) became unavailable: try again"
                if not is_requested:
                    raise Ended(self.ended) from None
            if isinstance(error, ComputerdError) and error.code == "busy":
                raise Ended(error.message) from None
            raise

    def _run_batch(self, batch: list[_Queued], connection: Any) -> None:
        """The work gets `connection`."""
        try:
            self._run_transaction(batch, connection)
        except Exception as error:
            _fail(batch, error)

    def _finish_batch(self, batch: list[_Queued]) -> None:
        try:
            self._finish_commit()
        except Exception as error:
            _fail(batch, error)

    def _run_alone(self, batch: list[_Queued], connection: Any) -> None:
        """What is open is committed first. After that, a failure loses nothing, so the epoch stays."""
        [job] = batch
        self._run_transaction([replace(job, work=lambda _: None, writes=False)], connection)
        self._require_sound()
        try:
            job.result = job.work(connection)
        except sqlite3.Error as error:
            self.is_damaged |= format.is_damage(error)
            raise
        finally:
            self._ship(is_requested=False)

    def _require_sound(self) -> None:
        if self.is_damaged:
            raise ComputerdError("storage", "the workspace's file is damaged, so nothing is written to it")

    def _run_transaction(self, batch: list[_Queued], connection: Any) -> None:
        db = self._db
        self.require_not_ended()
        if self._in_doubt:
            self._erase_failed_commit()
        try:
            for job in batch:
                try:
                    job.result = self._run_job(job, connection)
                except sqlite3.Error:
                    raise
                except Exception as error:
                    if job.durable and job.epoch is not None and not isinstance(error, _EXPECTED):
                        raise  # a heap has already moved on, so this counts as a failed commit
                    job.error = error
            if db.in_transaction:
                self._measure()
                if self._is_near_full and attempts.make_way(db, self._max_bytes - self.used_bytes):
                    self._measure()
                if self._disk_room < 0 and self._pages > self._pages_at_begin:
                    raise OSError(errno.ENOSPC, "only the reserve is left")
                if any(job.durable for job in batch):
                    self._commit(is_on_loop=connection is not db)
        except BaseException as error:
            self._thread_epoch += 1
            self.is_damaged |= format.is_damage(error)
            self._disk_was_full = _lacks_room(error)
            if db.in_transaction:
                db.execute("ROLLBACK")
            if self._in_doubt:
                self._erase_failed_commit()
            raise

    def _run_job(self, job: _Queued, connection: Any) -> Any:
        db = self._db
        if job.epoch is not None and job.epoch != self._thread_epoch:
            if self._disk_was_full:
                raise _disk_full()
            raise ComputerdError("storage", "an earlier write that this depends on could not be committed")
        if not job.writes:
            return job.work(connection)
        self._require_sound()
        nested = db.in_transaction
        if not nested:
            self._measure()
            self._pages_at_begin = self._pages
        db.execute("SAVEPOINT work" if nested else "BEGIN IMMEDIATE")
        try:
            result = job.work(connection)
        except sqlite3.Error:
            raise
        except Exception:
            for statement in ("ROLLBACK TO work", "RELEASE work") if nested else ("ROLLBACK",):
                db.execute(statement)
            raise
        if nested:
            db.execute("RELEASE work")
        return result

    def _commit(self, *, is_on_loop: bool) -> None:
        """The one place where work becomes durable. Every reply waits until it is finished."""
        started = time.monotonic()
        try:
            self._db.execute("COMMIT")
        except sqlite3.Error as error:
            self._in_doubt = error.sqlite_errorcode not in _UNWRITTEN and not self.is_replicated
            raise
        self._quick_syncs = self._quick_syncs + 1 if time.monotonic() - started < QUICK_SECONDS else 0
        if is_on_loop and self.is_replicated:
            self._is_unshipped = True
        else:
            self._finish_commit()

    def _finish_commit(self) -> None:
        try:
            self._ship()
        except Exception as error:
            self.saves += not isinstance(error, Ended)
            raise
        self.saves += 1
        self._commits += 1
        if self._commits % COMMITS_PER_CHECKPOINT == 0 or self.replication.is_log_long:
            # The log then starts over, and syncing what overwrites a file is quicker than what extends it.
            with contextlib.suppress(sqlite3.Error):  # the commit stands
                self._db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def _erase_failed_commit(self) -> None:
        """A commit whose sync failed is whole in SQLite's log, where recovery after a crash would find it.

        The next commit is written over it. Until one succeeds, nobody can say what the file holds.
        """
        try:
            self._db.execute(f"PRAGMA user_version = {format.version()}")
        except sqlite3.Error as error:
            message = (
                f"the disk failed while saving ({error}), so it is unknown whether the last change was kept"
            )
            raise ComputerdError("unknown", message) from None
        self._in_doubt = False

    @property
    def _is_near_full(self) -> bool:
        return min(self._max_bytes - self.used_bytes, self._disk_room) <= FAR_FROM_FULL_BYTES

    def _measure(self) -> None:
        now = time.monotonic()
        if not self._is_near_full and now - self._measured_at < MEASURE_SECONDS:
            return
        self._measured_at = now
        pages, free = (
            self._db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count")
        )
        self._pages, self._disk_room = pages, reserve.room_above(self.path, pages * format.PAGE_BYTES)
        # The record has limits of its own, and must not take the room that deleting a file has just made.
        self.used_bytes = (pages - free) * format.PAGE_BYTES - attempts.own_bytes(self._db)


def _fail(batch: list[_Queued], error: Exception) -> None:
    for job in batch:
        job.error = explained(error)


def _lacks_room(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)


def _disk_full() -> ComputerdError:
    return ComputerdError("full", "the daemon's disk is full")


def explained(error: Exception) -> Exception:
    if not isinstance(error, sqlite3.Error | OSError):
        return error
    if _lacks_room(error):
        return _disk_full()
    reason = error.strerror if isinstance(error, OSError) else error
    return ComputerdError("storage", f"the workspace's file is damaged or could not be written: {reason}")
