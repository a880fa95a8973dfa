"""A session's heap: a cache of its log, held by a warm isolate and a checkpoint.

The checkpoint is a parked fork from a little earlier. After a failure the isolate is killed, the
checkpoint is forked, and only the cells since are replayed.
"""

import asyncio
import contextlib
import functools
from collections.abc import Callable

from computerd.pool.isolate import Isolate, IsolateGone
from computerd.pool.pool import IsolatePool
from computerd.protocol.records import CellError
from computerd.session.clock import Alarm, Clock
from computerd.store import log
from computerd.store.database import Database
from computerd.store.log import Point

MIN_CHECKPOINT_SECONDS = 0.003  # below this, replay is quicker than a fork
URGENT_CHECKPOINT_SECONDS = 0.1
PAUSE_SECONDS = 0.02
WARY_CELLS = 100  # for so long after a rollback, another is expected
FIRST_PAGE_CELLS, PAGE_CELLS = 125, 2000
TRIES = 3
Progress = Callable[[int, int], None]


class Heap:
    def __init__(
        self, session: str, database: Database, pool: IsolatePool, clock: Clock, *, from_source: bool = False
    ) -> None:
        self._session = session
        self._database = database
        self._pool = pool
        self._clock = clock
        self._from_source = from_source
        self.isolate: Isolate | None = None
        self._point = Point()  # how far the isolate has run
        self._checkpoint: asyncio.Task[Isolate] | None = None
        self._checkpoint_point = Point()
        self._replay_seconds = 0.0  # from the checkpoint to the isolate
        self._wary_until = 0
        self._resting = False  # and due for a checkpoint
        self._pause: Alarm | None = None
        self.last_used = clock.steady()

    def processes(self) -> list[Isolate]:
        return [each for each in (self.isolate, _finished(self._checkpoint)) if each and each.alive]

    async def at(self, point: Point, progress: Progress | None = None) -> Isolate:
        """An isolate that has run the log exactly to `point`. Raises IsolateGone if replay fails."""
        self.last_used = self._clock.steady()
        self._resting = False
        tries = TRIES
        while True:
            try:
                if self.isolate is None or not self.isolate.alive or self._point > point:
                    self.discard()
                    await self._restart(point)
                assert self.isolate
                if self._point < point:
                    await self._replay(self.isolate, point, progress)
                return self.isolate
            except IsolateGone as gone:
                self.discard()
                tries -= 1
                if gone.error.kind != "crashed" or not tries:
                    raise

    async def _restart(self, point: Point) -> None:
        self._replay_seconds = 0
        if self._checkpoint and self._checkpoint_point <= point:
            with contextlib.suppress(IsolateGone):
                checkpoint = await self._checkpoint
                self.isolate, self._point = await self._pool.fork(checkpoint), self._checkpoint_point
                return
        self._drop_checkpoint()
        self.isolate, self._point = await self._pool.fresh(), Point()

    async def _replay(self, isolate: Isolate, point: Point, progress: Progress | None) -> None:
        compiler = None if self._from_source else self._pool.runtime.compiler

        def read(after: Point, most: int) -> "asyncio.Future[tuple[bytes, Point, float]]":
            return self._database.run(
                lambda db: log.read_page(db, self._session, after, point, most, compiler), durable=False
            )

        # The next page is read while this one runs. Pages start small so that the isolate starts soon.
        reading = read(self._point, most := FIRST_PAGE_CELLS)
        try:
            while self._point < point:
                if progress:
                    progress(self._point.cells, point.cells)
                page, reached, seconds = await reading
                if reached < point:
                    reading = read(reached, most := min(4 * most, PAGE_CELLS))
                message = (
                    f"Replay from cell {self._point.cells + 1} took far longer than those cells first did."
                )
                too_long = functools.partial(isolate.kill, CellError("diverged", message))
                alarm = self._clock.call_later(60 + 20 * seconds, too_long)
                try:
                    self._replay_seconds += await isolate.ask("replay", "seconds", page=page)
                finally:
                    alarm.cancel()
                self._point = reached
            if progress:
                progress(point.cells, point.cells)
        finally:
            reading.cancel()
        if self._replay_seconds > URGENT_CHECKPOINT_SECONDS and self._keeps_checkpoints:
            self._take_checkpoint()

    def advance(self, point: Point, replay_seconds: float) -> None:
        """The isolate has run one more cell or tick."""
        self._point = point
        self._replay_seconds += replay_seconds
        self.last_used = self._clock.steady()

    def roll_back(self) -> None:
        """A cell has failed in the isolate."""
        self._wary_until = self._point.cells + WARY_CELLS
        self.discard()

    def rest(self) -> None:
        """Nothing runs in the isolate until the next `at`.

        After a fork, every page that the next cells write is copied. So a checkpoint waits for a pause,
        unless a rollback is likely or would be slow.
        """
        self._resting = False
        if not self._keeps_checkpoints:
            self.drop()
        elif self._replay_seconds > MIN_CHECKPOINT_SECONDS:
            if self._replay_seconds > URGENT_CHECKPOINT_SECONDS or self._point.cells < self._wary_until:
                self._take_checkpoint()
            else:
                self._resting = True
                self._pause = self._pause or self._clock.call_later(PAUSE_SECONDS, self._on_pause)

    def _on_pause(self) -> None:
        self._pause = None
        if self._resting and self._clock.steady() - self.last_used >= PAUSE_SECONDS / 2:
            self._take_checkpoint()
        elif self._resting:
            self._pause = self._clock.call_later(PAUSE_SECONDS, self._on_pause)

    def _take_checkpoint(self) -> None:
        if self.isolate and self.isolate.alive:
            self._set_checkpoint(self._pool.fork(self.isolate, parked=True), self._point)

    @property
    def _keeps_checkpoints(self) -> bool:
        return self._pool.keeps_isolates and not self._from_source

    def _set_checkpoint(self, checkpoint: "asyncio.Task[Isolate]", point: Point) -> None:
        self._drop_checkpoint()
        self._checkpoint, self._checkpoint_point, self._replay_seconds = checkpoint, point, 0
        checkpoint.add_done_callback(_finished)

    async def branch_from(self, origin: "Heap", cells: int) -> None:
        """Start from a copy of the other heap, if it has one that is not past `cells`."""
        checkpoint = _finished(origin._checkpoint)
        if origin.isolate and origin.isolate.alive and origin._point.cells <= cells:
            self._set_checkpoint(self._pool.fork(origin.isolate, parked=True), origin._point)
        elif checkpoint and origin._checkpoint_point.cells <= cells:
            self._set_checkpoint(self._pool.fork(checkpoint, parked=True), origin._checkpoint_point)
        if self._checkpoint:
            await asyncio.wait([self._checkpoint])

    def cut(self, cells: int) -> None:
        """The log has been rewound to `cells`."""
        if self._point.cells > cells:
            self.discard()
        if self._checkpoint_point.cells > cells:
            self._drop_checkpoint()

    def interrupt(self, why: CellError) -> None:
        """End whatever the isolate is running or replaying."""
        if self.isolate:
            self.isolate.kill(why)

    def discard(self) -> None:
        """The isolate no longer matches the log."""
        self._resting = False
        if self.isolate:
            self.isolate.kill()
            self.isolate = None

    def drop(self) -> None:
        self.discard()
        self._drop_checkpoint()

    def _drop_checkpoint(self) -> None:
        if self._checkpoint:
            self._checkpoint.add_done_callback(_kill)
            self._checkpoint = None


def _finished(task: "asyncio.Task[Isolate] | None") -> Isolate | None:
    return task.result() if task and task.done() and not task.exception() else None


def _kill(task: "asyncio.Task[Isolate]") -> None:
    if checkpoint := _finished(task):
        checkpoint.kill()
