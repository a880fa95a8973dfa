"""An open workspace's replication in a cluster: its file is recovered, and each commit is shipped."""

import asyncio
import contextlib
import functools
import itertools
import sqlite3
from collections.abc import Iterable
from pathlib import Path

from computerd.cluster import copies, forms, recovery, seals
from computerd.cluster.archive import Archive, Head, Shipment, in_parallel
from computerd.cluster.bucket import Bucket, StoreAway
from computerd.cluster.forms import Commit, Origin, Pages
from computerd.cluster.postgres import Postgres
from computerd.errors import ComputerdError
from computerd.ownership import Lease, Ownership
from computerd.store import format
from computerd.store.replication import Ended, moment
from computerd.store.wal import LogReader, Mark, Run

# A commit goes through PostgreSQL if it is within both, before and after compression.
MAX_INLINE_PAGES, MAX_INLINE_BYTES = 128, 128 << 10
MAX_INLINE_BULK_BYTES = 16 << 10
MAX_EXPRESS_PAGES = 16  # shipped from the loop
OBJECT_PAGES = 512
LONG_LOG_FRAMES = 1000
# After so much has gone to PostgreSQL, compaction does not wait for its usual time.
TIDY_COMMITS, TIDY_BYTES = 2000, 16 << 20


class Replica:
    """See `store.replication.Replication`. Make it on the loop."""

    is_remote = True

    def __init__(self, postgres: Postgres, bucket: Bucket, ownership: Ownership, lease: Lease) -> None:
        self.is_log_long = self.expects_bulk = False
        self._postgres = postgres
        self._bucket = bucket
        self._ownership = ownership
        self._lease = lease
        self._loop = asyncio.get_running_loop()
        self._log: LogReader | None = None
        self._unshipped_file: list[Run] = []  # the pages of a new file, which are not in the log
        self._shipment: Shipment | None = None  # under way
        self._end: Mark | None = None  # of the log, when that shipment was made
        self._position, self._stamp = 0, b""
        self._confirmed_at = 0
        self._untidy_commits = self._untidy_bytes = 0

    @functools.cached_property
    def _held(self) -> Lease:
        """A copy of the lease, made at first use. A deletion gives the lease itself another id and path."""
        lease = self._lease
        return Lease(lease.name, lease.path, lease.id, lease.epoch)

    @functools.cached_property
    def _archive(self) -> Archive:
        return Archive(self._postgres, self._bucket, self._held.id)

    @property
    def path(self) -> Path:
        return self._held.path

    def exists(self) -> bool:
        return bool(self._position or self._head().position)

    def connect(self) -> sqlite3.Connection:
        try:
            db = self._connect()
        except (StoreAway, OSError):
            self._lease.cannot_open = True
            raise
        self._lease.cannot_open = False
        return db

    def _connect(self) -> sqlite3.Connection:
        head, path = self._head(), self.path
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._unshipped_file = []
        sealed = seals.break_seal(path)
        if not (sealed and recovery.catch_up(self._archive, head, path, *sealed)):
            format.remove(path)
            if head.position:
                head = self._require_own(recovery.recover(self._archive, head, path))
            else:
                path.write_bytes(blank := format.blank_file())
                self._unshipped_file = [([*range(1, len(blank) // format.PAGE_BYTES + 1)], blank)]
        self._position, self._stamp = head.position, head.stamp
        db = format.connect(path, is_cache=True)
        try:
            self._log = LogReader(path)
        except BaseException:
            db.close()
            raise
        return db

    def _head(self) -> Head:
        began, head = moment(), self._require_own(self._archive.head())
        self._confirmed_at = max(self._confirmed_at, began)
        return head

    def _require_own(self, head: Head | None) -> Head:
        if head is None or head.epoch != self._held.epoch:
            self._loop.call_soon_threadsafe(self.give_up)
            raise Ended
        return head

    def ship(self) -> None:
        if shipment := self._shipment or self._next_shipment():
            is_owner = self._archive.append(shipment)
            self._note_shipped(shipment)
            if not is_owner:
                self._loop.call_soon_threadsafe(self.give_up)

    async def try_ship(self) -> bool:
        assert self._log
        end = self._log.news()
        if self.expects_bulk or (end and len(self._log.frames_until(end)) > MAX_EXPRESS_PAGES):
            return False
        if shipment := self._next_shipment():
            if not await self._archive.try_append(shipment):
                return False
            self._note_shipped(shipment)
        return True

    def _next_shipment(self) -> Shipment | None:
        """A shipment of all that is new. What is too large for PostgreSQL is in the bucket on return."""
        log, runs = self._log, self._unshipped_file
        self._end = end = log.news() if log else None
        if log and end:
            is_short = len(log.frames_until(end)) <= MAX_INLINE_PAGES and not runs
            commit = self._commit_of(
                itertools.chain(runs, log.read(end, OBJECT_PAGES)), end.file_pages, is_short
            )
        elif log and runs:
            commit = self._commit_of(runs, len(runs[0][0]), is_short=True)
        else:
            return None
        self._untidy_commits += 1
        self._untidy_bytes += len(commit.inline)
        if tidy_now := self._untidy_commits >= TIDY_COMMITS or self._untidy_bytes >= TIDY_BYTES:
            self._untidy_commits = self._untidy_bytes = 0
        self._shipment = self._archive.shipment(commit, tidy_now=tidy_now)
        return self._shipment

    def _commit_of(self, runs: Iterable[Run], file_pages: int, is_short: bool) -> Commit:
        """If the commit `is_short`, it has one run, and may go to PostgreSQL instead of the bucket."""
        origin = Origin(self._held.epoch, self._position + 1)
        commit = Commit(origin.position, origin.epoch, self._stamp, file_pages, b"", [])
        most, self.expects_bulk = MAX_INLINE_BULK_BYTES if self.expects_bulk else MAX_INLINE_BYTES, False
        if is_short:
            runs = [run] = list(runs)
            if len(inline := forms.encode(Pages(*run))) <= most:
                commit.inline = inline
                return commit
        self._archive.expect_objects()
        commit.objects = list(in_parallel(lambda run: self._archive.put(Pages(*run), origin), runs))
        return commit

    def _note_shipped(self, shipment: Shipment) -> None:
        self._position, self._stamp = shipment.position, shipment.stamp
        self._confirmed_at = max(self._confirmed_at, shipment.made_at)
        self._shipment, self._unshipped_file = None, []
        if self._log and self._end:
            self._log.take(self._end)
            self.is_log_long = self._end.frames > LONG_LOG_FRAMES

    def install(self, finished: Path) -> None:
        if self.exists():
            raise FileExistsError
        began = moment()
        copies.upload(self._archive, self._held.epoch, finished)
        self._confirmed_at = began

    def require_room_for_bulk(self) -> None:
        self._bucket.check()

    def is_confirmed(self, since: int) -> bool:
        return self._confirmed_at > since

    async def confirm(self, since: int) -> None:
        began = moment()
        await self._ownership.confirm(self._lease)
        self._confirmed_at = max(self._confirmed_at, began)

    def may_be_repaired(self) -> bool:
        """True only once: if the damage comes back after a recovery, the cluster's copy has it too."""
        try:
            Path(f"{self.path}-damaged").touch(exist_ok=False)
        except OSError:
            return False
        return True

    def give_up(self) -> None:
        self._lease.lose()

    def close(self, is_sound: bool) -> None:
        log, self._log = self._log, None
        if log is None:
            return
        with contextlib.suppress(OSError, sqlite3.Error, ComputerdError):  # then it has no seal
            with contextlib.closing(log):
                is_exact = is_sound and self._position and log.drop_untaken()
            if is_exact:
                _fold_log(self.path)
                seals.seal(self.path, self._position, self._stamp)
            else:
                format.remove(self.path)


def _fold_log(path: Path) -> None:
    if Path(f"{path}-wal").exists():
        Path(f"{path}-shm").unlink(missing_ok=True)  # it still lists the frames that were cut off
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.executescript("PRAGMA synchronous = OFF; PRAGMA wal_checkpoint(TRUNCATE)")
