"""A workspace's connection, and the transactions in which it does batches of work.

All of it blocks. `Database` calls it on the connection's thread, or on the loop while that thread is idle.
"""

import asyncio
import contextlib
import errno
import sqlite3
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from computerd.errors import ComputerdError
from computerd.store import attempts, format, reserve
from computerd.store.failures import disk_full, explained, lacks_room
from computerd.store.hurried import QUICK_SECONDS, NotQuick
from computerd.store.replication import Ended, Replication

T = TypeVar("T")
Work = Callable[[sqlite3.Connection], T]
QUICK_SYNCS = 3  # after so many quick syncs in a row, the disk is trusted not to hold up the loop
COMMITS_PER_CHECKPOINT = 200
FAR_FROM_FULL_BYTES = 1 << 30  # more than can be written between two measurements
MEASURE_SECONDS = 0.1
# After these, the log lacks the frame that would mark the commit.
_UNWRITTEN = sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE
_EXPECTED = ComputerdError, NotQuick


@dataclass(slots=True)
class Job:
    work: Work[Any]
    writes: bool
    durable: bool
    epoch: int | None
    future: "asyncio.Future[Any]"
    result: Any = None
    error: Exception | None = None


class Transactions:
    def __init__(self, replication: Replication, max_bytes: int) -> None:
        self.replication = replication
        self.max_bytes = max_bytes
        self.db: sqlite3.Connection
        self.is_stand_in = False  # an empty workspace in memory, for one that has no file
        self.is_damaged = False
        self.ended: str | None = None
        self.must_give_up = False  # the lease, once the loop has been told
        self.is_unshipped = False  # a commit made on the loop, where nothing may wait for the network
        self.epoch = self.commits = self.saves = self.used_bytes = 0
        self.measured_at = self.disk_room = 0.0
        self.disk_was_full = False  # when work was last lost
        self._pages = self._pages_at_begin = 0  # in the file; exact only when a limit is near
        self._quick_syncs = 0  # in a row
        self._in_doubt = False  # a commit that failed may still be in the log

    def may_be_quick(self, job: Job) -> bool:
        if self.is_stand_in or self._in_doubt or self.ended:
            return False
        return not job.durable or (not self.db.in_transaction and self._quick_syncs >= QUICK_SYNCS)

    def require_not_ended(self) -> None:
        if self.ended:
            raise Ended(self.ended)

    def connect(self, on_open: Work[None], may_create: bool) -> sqlite3.Connection:
        self.is_stand_in = not may_create and not self.replication.exists()
        self.db = format.blank() if self.is_stand_in else self.replication.connect()
        try:
            on_open(self.db)
            self._ship(is_requested=False)
            self.measure()
        except BaseException:
            self.disconnect(untouched=True)
            raise
        return self.db

    def disconnect(self, untouched: bool) -> None:
        if untouched or self.is_damaged:
            format.close_untouched(self.db, self.replication.path)
        else:
            self.db.close()
        self.replication.close(is_sound=not self.is_damaged)

    def _ship(self, *, is_requested: bool = True) -> None:
        """Send the latest commit to the cluster. If that fails, the local file is ahead of it, so it ends."""
        try:
            self.replication.ship()
        except Exception as failure:
            error = explained(failure)
            self.ended, self.must_give_up = str(error), True
            if isinstance(error, ComputerdError) and error.code == "unknown":
                # Only this commit is in doubt. Later work is simply refused.
                self.ended = "the cluster's database (PostgreSQL) became unavailable: try again"
                if not is_requested:
                    raise Ended(self.ended) from None
            if isinstance(error, ComputerdError) and error.code == "busy":
                raise Ended(error.message) from None
            raise

    def run_batch(self, batch: list[Job], connection: Any) -> None:
        """`connection` is what the work is given: the real one, or a `Hurried` one on the loop."""
        try:
            self._run_transaction(batch, connection)
        except Exception as error:
            fail(batch, error)

    def finish_batch(self, batch: list[Job]) -> None:
        try:
            self._finish_commit()
        except Exception as error:
            fail(batch, error)

    def run_alone(self, batch: list[Job], connection: Any) -> None:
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

    def _run_transaction(self, batch: list[Job], connection: Any) -> None:
        db = self.db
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
                self.measure()
                if self._is_near_full and attempts.make_way(db, self.max_bytes - self.used_bytes):
                    self.measure()
                if self.disk_room < 0 and self._pages > self._pages_at_begin:
                    raise OSError(errno.ENOSPC, "only the reserve is left")
                if any(job.durable for job in batch):
                    self._commit(is_on_loop=connection is not db)
        except BaseException as error:
            self.epoch += 1
            self.is_damaged |= format.is_damage(error)
            self.disk_was_full = lacks_room(error)
            if db.in_transaction:
                db.execute("ROLLBACK")
            if self._in_doubt:
                self._erase_failed_commit()
            raise

    def _run_job(self, job: Job, connection: Any) -> Any:
        db = self.db
        if job.epoch is not None and job.epoch != self.epoch:
            if self.disk_was_full:
                raise disk_full()
            raise ComputerdError("storage", "an earlier write that this depends on could not be committed")
        if not job.writes:
            return job.work(connection)
        self._require_sound()
        nested = db.in_transaction
        if not nested:
            self.measure()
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
            self.db.execute("COMMIT")
        except sqlite3.Error as error:
            self._in_doubt = error.sqlite_errorcode not in _UNWRITTEN and not self.replication.is_remote
            raise
        self._quick_syncs = self._quick_syncs + 1 if time.monotonic() - started < QUICK_SECONDS else 0
        if is_on_loop and self.replication.is_remote:
            self.is_unshipped = True
        else:
            self._finish_commit()

    def _finish_commit(self) -> None:
        try:
            self._ship()
        except Exception as error:
            self.saves += not isinstance(error, Ended)
            raise
        self.saves += 1
        self.commits += 1
        if self.commits % COMMITS_PER_CHECKPOINT == 0 or self.replication.is_log_long:
            # The log then starts over. A sync is quicker when the file does not have to grow.
            with contextlib.suppress(sqlite3.Error):  # the commit stands
                self.db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def _erase_failed_commit(self) -> None:
        """A commit whose sync failed is whole in SQLite's log, where recovery after a crash would find it.

        The next commit is written over it. Until one succeeds, nobody can say what the file holds.
        """
        try:
            self.db.execute(f"PRAGMA user_version = {format.version()}")
        except sqlite3.Error as error:
            message = (
                f"the disk failed while saving ({error}), so it is unknown whether the last change was kept"
            )
            raise ComputerdError("unknown", message) from None
        self._in_doubt = False

    @property
    def _is_near_full(self) -> bool:
        return min(self.max_bytes - self.used_bytes, self.disk_room) <= FAR_FROM_FULL_BYTES

    def measure(self) -> None:
        now = time.monotonic()
        if not self._is_near_full and now - self.measured_at < MEASURE_SECONDS:
            return
        self.measured_at = now
        pages, free = (
            self.db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count")
        )
        self._pages = pages
        self.disk_room = reserve.room_above(self.replication.path, pages * format.PAGE_BYTES)
        # The history is not counted. If it were, recording a deletion could use up the room that this freed.
        self.used_bytes = (pages - free) * format.PAGE_BYTES - attempts.own_bytes(self.db)


def fail(batch: list[Job], error: Exception) -> None:
    for job in batch:
        job.error = explained(error)
