"""The queue of work for a workspace's one connection.

Work runs in order on aiosqlite's thread, in one transaction that stays open until some work asks to
be durable. Work that queues up meanwhile goes as one batch, and so shares one sync.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import aiosqlite

from computerd.store.hurried import Hurried, NotQuick
from computerd.store.replication import Ended, OneMachine, Replication
from computerd.store.shrinker import Shrinker
from computerd.store.transactions import FAR_FROM_FULL_BYTES, Job, Transactions, fail
from computerd.store.transactions import Work as Work
from computerd.store.whole_file import WholeFile

T = TypeVar("T")
PATIENCE_SECONDS = 0.003
SMALL_BYTES = 64 << 10


class Database:
    def __init__(
        self, file: Path | Replication, after: Awaitable[object] | None, on_open: Work[None], max_bytes: int
    ) -> None:
        """The file is opened by the first work, once `after` is done."""
        self.replication: Replication = OneMachine(file) if isinstance(file, Path) else file
        self.is_replicated = self.replication.is_remote
        self.may_create = True  # if not, a missing file reads as an empty workspace
        self.on_idle: Callable[[], None] = lambda: None
        # Frees disk space that caches hold. Its argument says whether to free all of it.
        self.make_way: Callable[[bool], Awaitable[None]] | None = None
        self.epoch = 0  # how often uncommitted work has been lost; what was built on it is then void
        self._transactions = Transactions(self.replication, max_bytes)
        self._after = after
        self._on_open = on_open
        self._connection: aiosqlite.Connection | None = None
        self._loop = asyncio.get_running_loop()
        self._patience: asyncio.TimerHandle | None = None
        self._jobs: list[Job] = []
        self._alone: Job | None = None
        self._pump: asyncio.Task[None] | None = None
        self._shrinker = Shrinker(self)
        self.file = WholeFile(self)

    @property
    def path(self) -> Path:
        return self.replication.path

    @property
    def ended(self) -> str | None:
        """Why no more work is taken, if the cluster has moved the workspace or lost a commit."""
        return self._transactions.ended

    @property
    def saves(self) -> int:
        """How many commits were kept, or may have been."""
        return self._transactions.saves

    @property
    def used_bytes(self) -> int:
        """Exact only when the limit is near."""
        return self._transactions.used_bytes

    @used_bytes.setter
    def used_bytes(self, used_bytes: int) -> None:
        self._transactions.used_bytes = used_bytes

    @property
    def is_damaged(self) -> bool:
        """A damaged file is only read."""
        return self._transactions.is_damaged

    @is_damaged.setter
    def is_damaged(self, is_damaged: bool) -> None:
        self._transactions.is_damaged = is_damaged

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

        `patient` work waits a moment, in case more comes that can share its sync. Any other work ends
        that wait, except a read that `overtakes`, which runs without seeing the waiting work.

        Give `size`, the bytes that it brings, for work whose statements each touch few rows, and which
        changes only the database. Small work costs less than waking the thread, so it is tried here and
        now. If that takes too long, it is undone and starts again on the thread.
        """
        job = Job(work, writes, durable, epoch, self._loop.create_future())
        is_next = self._pump is None and (overtakes or not self._jobs)
        if size is not None and size <= SMALL_BYTES and not patient and is_next and self._try_here(job):
            return job.future
        self._jobs.append(job)
        if not patient:
            self._start()
        elif self._patience is None:
            self._patience = self._loop.call_later(PATIENCE_SECONDS, self._start)
        return job.future

    async def opened(self) -> None:
        """Once this returns, `epoch` and `used_bytes` are those of the file."""
        await self.run(lambda _: None, durable=False, size=0)

    def set_max_bytes(self, max_bytes: int) -> None:
        was, self._transactions.max_bytes = self._transactions.max_bytes, max_bytes
        if max_bytes < was and self._connection:  # `used_bytes` may have to be exact now
            self._transactions.measured_at = 0.0
            self.run(lambda _: self._transactions.measure(), durable=False).add_done_callback(
                asyncio.Future.exception
            )

    def run_alone(self, work: Work[T]) -> "asyncio.Future[T]":
        """For the shrinker: run `work` on the thread, outside any transaction. It must change no row.

        What it commits is shipped when it returns, so it must not checkpoint after a commit.
        """
        self._alone = Job(work, True, True, None, self._loop.create_future())
        self._start()
        return self._alone.future

    def is_confirmed(self, since: int) -> bool:
        return self.replication.is_confirmed(since)

    async def confirm(self, since: int) -> None:
        """Raise unless this daemon has owned the workspace at some time since the `moment` given."""
        if not self.is_confirmed(since):
            await self.replication.confirm(since)

    def end(self) -> None:
        """The workspace is no longer this daemon's. All work that has not been committed is refused."""
        self._transactions.ended = self.ended or Ended().message

    def _try_here(self, job: Job) -> bool:
        if not self._connection or not self._transactions.may_be_quick(job):
            return False
        self._transactions.run_batch([job], Hurried(self._transactions.db))
        if isinstance(job.error, NotQuick):
            job.error = None
            return False
        if self._transactions.is_unshipped:
            self._pump = self._loop.create_task(self._ship_and_drain(job, self._connection))
        else:
            self._answer([job])
        return True

    async def _ship_and_drain(self, job: Job, connection: aiosqlite.Connection) -> None:
        self._transactions.is_unshipped, is_shipped, batch = False, False, [job]
        with contextlib.suppress(Exception):  # the thread will meet it too, and report it
            is_shipped = await self.replication.try_ship()
        if is_shipped:
            self._transactions.finish_batch(batch)
        else:
            await _on_its_thread(connection, self._transactions.finish_batch, batch)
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
            await _on_its_thread(connection, self._transactions.disconnect, has_ended)
            await connection.close()

    async def _drain(self) -> None:
        transactions = self._transactions
        while self._alone or (self._jobs and not self._patience):
            if self._alone:
                run, batch, self._alone = transactions.run_alone, [self._alone], None
            else:
                run, batch, self._jobs = transactions.run_batch, self._jobs, []
            try:
                needs_file = self.may_create or self.file.is_installed
                if self._connection and transactions.is_stand_in and needs_file:
                    transactions.epoch += self.file.is_installed  # sessions were known to be empty
                    stand_in, self._connection = self._connection, None
                    await stand_in.close()
                connection = self._connection or await self._open()
                if self.make_way and transactions.disk_room <= FAR_FROM_FULL_BYTES:
                    await self.make_way(False)
                await _on_its_thread(connection, run, batch, transactions.db)
            except Exception as error:
                fail(batch, error)
            if self.make_way and transactions.epoch != self.epoch and transactions.disk_was_full:
                await self.make_way(True)
            self._answer(batch)
            batch.clear()  # aiosqlite keeps it, and the work must not be freed on its thread: see rpc
        self._pump = None
        self.on_idle()

    def _answer(self, batch: list[Job]) -> None:
        self.epoch = self._transactions.epoch
        if self._connection and not self._transactions.is_stand_in and not self.ended:
            self._shrinker.note(self._transactions.commits)
        for job in batch:
            if job.future.cancelled():
                continue
            if job.error is None:
                job.future.set_result(job.result)
            else:
                job.future.set_exception(job.error)
        if self.is_damaged and not self.ended and self.replication.may_be_repaired():
            self.end()
            self._transactions.must_give_up = True
        if self._transactions.must_give_up:
            self._transactions.must_give_up = False
            self.replication.give_up()

    async def admitted(self) -> None:
        if self._after:
            await self._after
            self._after = None
        self.require_not_ended()

    def require_not_ended(self) -> None:
        self._transactions.require_not_ended()

    async def _open(self) -> aiosqlite.Connection:
        async with self.file.installing:
            await self.admitted()
            self._connection = await aiosqlite.Connection(
                lambda: self._transactions.connect(self._on_open, self.may_create), iter_chunk_size=64
            )
        return self._connection


async def _on_its_thread(connection: aiosqlite.Connection, work: Callable[..., None], *args: object) -> None:
    """aiosqlite has no public way to run a function there."""
    await connection._execute(work, *args)  # type: ignore[no-untyped-call]
