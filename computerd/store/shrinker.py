"""Gives the pages that deletions have freed back to the disk, in the background.

It works between the workspace's other work, in transactions that change no row. So a crash or a failure
loses nothing. It has two ways to shrink a file:

- A *step* moves a few pages from the file's end into its gaps. That needs next to no room, but the file must
  have `auto_vacuum`, and SQLite may search all free pages for each one that it moves.
- A *rewrite* copies what is kept and writes it back. That is quicker when most of the file is free.
"""

import asyncio
import contextlib
import functools
import math
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from computerd.errors import ComputerdError
from computerd.store import format

if TYPE_CHECKING:
    from computerd.store.database import Database

# The next commit may want the free pages. So shrinking waits for a pause in commits, but only so many times.
PAUSE_SECONDS, MOST_PAUSES = 0.5, 10
LONGEST_RETRY_SECONDS = 30
CLOSING_SECONDS = 2  # the rest then waits until the file is next opened
MIN_SPARE_BYTES = 1 << 20
NEGLIGIBLE_BYTES = 64 << 10  # so that it does not chase the pages that ordinary commits free
MIN_SPARE_SHARE = 1 / 16  # so that checking the file takes time in proportion to what was deleted
STEP_SECONDS = 0.01  # of the processor's time: a slow sync is no reason for smaller steps
FIRST_STEP_PAGES, MOST_STEP_PAGES = 32, 2048
# A rewrite may hold up other work for this long, plus as long again for each spare GiB. Then it is abandoned.
STALL_SECONDS = 0.25
STALL_SHARE = 1 / 20  # the most of a workspace's time that abandoned rewrites may take
REWRITE_ROOM = 3  # times what is kept: a copy, SQLite's log, and as much again for other workspaces
MOST_SHIPPED_BYTES = 16 << 20  # a rewrite cannot give way while a cluster takes it in
_FAILURES = ComputerdError, sqlite3.Error, OSError


class Space(NamedTuple):
    kept: int  # in bytes
    spare: int
    allows_steps: bool

    @property
    def is_wasteful(self) -> bool:
        return self.spare >= max(MIN_SPARE_BYTES, MIN_SPARE_SHARE * (self.kept + self.spare))


class Shrinker:
    def __init__(self, database: "Database") -> None:
        self._database = database
        self._task: asyncio.Task[None] | None = None
        self._commits = self._commits_seen = -1
        self._closing = asyncio.Event()
        self._deadline = math.inf
        self._rewrite_from = 0.0
        self._is_checked = False
        self._is_under_way = False  # then it goes on to the end, even once the file is no longer wasteful

    def note(self, commits: int) -> None:
        """Tell the shrinker that the file is open, and has had so many commits."""
        self._commits = commits
        if self._task is None and commits != self._commits_seen and not self._closing.is_set():
            self._task = asyncio.create_task(self._watch())

    async def close(self) -> None:
        # In a cluster, the next owner may be waiting.
        self._deadline = time.monotonic() + (0 if self._database.is_replicated else CLOSING_SECONDS)
        self._closing.set()
        if self._task:
            await asyncio.wait([self._task])

    async def _watch(self) -> None:
        retry_seconds = PAUSE_SECONDS
        while self._commits != self._commits_seen or self._is_under_way:
            for _ in range(MOST_PAUSES):
                self._commits_seen = self._commits
                await self._sleep(PAUSE_SECONDS)
                if self._commits == self._commits_seen:
                    break
            with contextlib.suppress(*_FAILURES):  # `_is_under_way` stays set, so it is tried again
                await self._shrink()
            if self._closing.is_set() or self._database.is_damaged or self._database.ended:
                return
            if self._is_under_way:
                await self._sleep(retry_seconds)
            retry_seconds = (
                min(2 * retry_seconds, LONGEST_RETRY_SECONDS) if self._is_under_way else PAUSE_SECONDS
            )
        self._task = None

    def _is_late(self) -> bool:
        return time.monotonic() > self._deadline

    async def _sleep(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._closing.wait()

    async def _shrink(self) -> None:
        database = self._database
        space = await database.run(_measure, durable=False, size=0)
        if not (space.is_wasteful or self._is_under_way) or database.is_damaged or self._is_late():
            return
        self._is_under_way = True
        if not self._is_checked and not await asyncio.to_thread(_is_sound, database.path, self._is_late):
            database.is_damaged = True
            return
        if database.is_replicated:  # a step that cannot be shipped would end the workspace
            await database.file.require_room_for_bulk()
        self._is_checked, pages = True, FIRST_STEP_PAGES
        most_rewritten = MOST_SHIPPED_BYTES if database.is_replicated else math.inf
        while space.spare > NEGLIGIBLE_BYTES and not self._is_late():
            is_quicker = space.spare > space.kept and space.kept <= most_rewritten
            wants_rewrite = space.is_wasteful and (is_quicker or not space.allows_steps)
            if wants_rewrite and time.monotonic() > self._rewrite_from and _has_room(database.path, space):
                await self._try_rewrite(STALL_SECONDS * (1 + space.spare / (1 << 30)))
            elif space.allows_steps:
                pages = await self._take_step(pages)
            else:
                break
            space = await database.run(_measure, durable=False, size=0)
        self._is_under_way = not await database.run_alone(_empty_log) or space.is_wasteful

    async def _try_rewrite(self, stall_seconds: float) -> None:
        def must_give_way(started: float) -> bool:
            now = time.monotonic()
            return now > self._deadline or (now > started + stall_seconds and self._database.has_backlog)

        try:
            await self._database.run_alone(functools.partial(_rewrite, self._database.path, must_give_way))
        except ComputerdError:
            self._rewrite_from = time.monotonic() + stall_seconds / STALL_SHARE

    async def _take_step(self, pages: int) -> int:
        """Returns how many pages the next step is to take."""
        started = time.monotonic()
        try:
            seconds = await self._database.run_alone(functools.partial(_step, pages))
        except ComputerdError as error:
            if error.code != "full" or pages == 1:
                raise
            return pages // 2
        await self._database.run_alone(_fold_log)  # which cuts the file
        await self._sleep(time.monotonic() - started)  # half of the time is the workspace's
        return min(2 * pages, MOST_STEP_PAGES) if seconds < STEP_SECONDS else max(pages // 2, 1)


def _measure(db: sqlite3.Connection) -> Space:
    pages, free, auto_vacuum = (
        db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "auto_vacuum")
    )
    return Space((pages - free) * format.PAGE_BYTES, free * format.PAGE_BYTES, bool(auto_vacuum))


def _is_sound(path: Path, must_stop: Callable[[], bool]) -> bool:
    """Moving pages about could spread damage that nobody has met yet. The check holds up no other work."""
    try:
        with contextlib.closing(format.read_only(path)) as db:
            db.set_progress_handler(must_stop, 500)
            return format.passes_check(db)
    except sqlite3.Error as error:
        if format.is_damage(error):
            return False
        raise


def _step(pages: int, db: sqlite3.Connection) -> float:
    """Returns the processor time that the step took."""
    _fold_log(db)  # so that this step can write over it
    started = time.thread_time()
    db.executescript(f"PRAGMA incremental_vacuum({pages})")  # `execute` would stop after one page
    return time.thread_time() - started


def _fold_log(db: sqlite3.Connection) -> None:
    """On a full disk it may fail, until steps have taken out the pages that the file has no room for."""
    with contextlib.suppress(sqlite3.OperationalError):
        db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()


def _has_room(path: Path, space: Space) -> bool:
    return shutil.disk_usage(path.parent).free > REWRITE_ROOM * space.kept


def _rewrite(path: Path, must_give_way: Callable[[float], bool], db: sqlite3.Connection) -> None:
    """Like VACUUM. But that would keep its copy in memory, and could not be stopped while it copies back."""
    started = time.monotonic()

    def between_pages(_status: int, remaining: int, _total: int) -> None:
        if remaining and must_give_way(started):
            raise sqlite3.OperationalError("interrupted")

    with tempfile.TemporaryDirectory(dir=path.parent, suffix=format.SCRATCH_SUFFIX) as folder:
        copy = Path(folder, "copy")
        db.execute("PRAGMA auto_vacuum = INCREMENTAL")  # for the copy, if the file is from an earlier release
        db.set_progress_handler(lambda: must_give_way(started), 500)
        try:
            db.execute("VACUUM INTO ?", (str(copy),))
        finally:
            db.set_progress_handler(None, 0)
        with contextlib.closing(format.read_only(copy)) as compact:
            compact.backup(db, pages=1024, progress=between_pages)


def _empty_log(db: sqlite3.Connection) -> bool:
    """Truncate SQLite's log. Returns False at once if an export is still reading it."""
    [(patience,)] = db.execute("PRAGMA busy_timeout")
    db.execute("PRAGMA busy_timeout = 0")
    try:
        [(is_busy, _, _)] = db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    finally:
        db.execute(f"PRAGMA busy_timeout = {patience}")
    return not is_busy
