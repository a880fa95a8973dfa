"""A session's heap: a cache of its log, held by a warm isolate, a checkpoint and images.

When there is no isolate, one starts from the nearest of the others, and only the cells since are replayed.
The checkpoint is a parked fork from a little earlier, for after a failure. Images outlive every process.
"""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Literal

from computerd.pool.image import Image
from computerd.pool.isolate import Isolate, IsolateGone, kill_once_forked
from computerd.pool.pool import IsolatePool
from computerd.protocol.records import CellError, Report
from computerd.session import replay
from computerd.session.clock import Alarm, Clock
from computerd.session.heap_images import HeapImages, Occasion, Progress, progress_of
from computerd.store.database import Database
from computerd.store.log import Point, Tip

MIN_CHECKPOINT_SECONDS = 0.003  # below this, replay is quicker than a fork
URGENT_CHECKPOINT_SECONDS = 0.1
PAUSE_SECONDS = 0.02
WARY_CELLS = 100  # for so long after a rollback, another is expected
TRIES = 3
Purpose = Literal["run", "verify", "upgrade"]  # the last two replay the whole log from source


class Heap:
    def __init__(
        self,
        session: str,
        database: Database,
        pool: IsolatePool,
        clock: Clock,
        images: HeapImages,
        purpose: Purpose = "run",
    ) -> None:
        self._session = session
        self._database = database
        self._pool = pool
        self._clock = clock
        self._images = images
        self.purpose = purpose
        self.epoch: int | None = None  # the database's, when the log that it follows was read
        self.isolate: Isolate | None = None
        self.maps_image = False
        self._runtime = 0
        self._at = Progress()  # of the isolate
        self._checkpoint: asyncio.Task[Isolate] | None = None
        self._checkpoint_at = Progress()
        self._began_at = Progress()  # where the isolate started from
        self._writer: asyncio.Task[Isolate] | None = None  # the fork for the latest image
        self._catching_up: asyncio.Task[None] | None = None
        self._wary_until = 0
        self._resting = False  # no cell is running, and a checkpoint waits for a pause
        self._pause: Alarm | None = None
        self._on_progress: Callable[[int, int], None] | None = None
        self._replayed: tuple[int, int] | None = None  # cells done, and in all
        self.last_used = clock.steady()

    def processes(self) -> list[Isolate]:
        return [each for each in (self.isolate, _finished(self._checkpoint)) if each and each.alive]

    @property
    def is_catching_up(self) -> bool:
        return self._catching_up is not None and not self._catching_up.done()

    def _idle_isolate(self) -> Isolate | None:
        return self.isolate if self.isolate and self.isolate.alive and not self.is_catching_up else None

    def at(self, point: Point) -> Isolate | None:
        """The isolate, if it has run the log exactly to `point`."""
        self.last_used = self._clock.steady()
        self._resting = False
        return self._idle_isolate() if self._at.point == point else None

    # Catching up with the log. It goes on whether or not anyone waits for it.

    def catch_up(self, tip: Tip) -> "asyncio.Task[None]":
        """Start a replay, or join the one under way. One that diverged is kept for `raise_failure`."""
        if self._catching_up is None or (self._catching_up.done() and not _is_final(self._catching_up)):
            self._replayed = None
            self._catching_up = asyncio.create_task(self._catch_up(tip))
            self._catching_up.add_done_callback(_is_final)
        return self._catching_up

    def raise_failure(self) -> None:
        if (task := self._catching_up) and task.done():
            self._catching_up = None
            task.result()

    def report_to(self, on_progress: Callable[[int, int], None] | None) -> None:
        self._on_progress = on_progress
        if on_progress and self._replayed and self.is_catching_up:
            on_progress(*self._replayed)

    async def _catch_up(self, tip: Tip) -> None:
        self._runtime = self._pool.runtime(0 if self.purpose == "upgrade" else tip.runtime).version
        crashes, suspect = 0, None
        while True:
            image = None
            try:
                if self.isolate is None or not self.isolate.alive or self._at.point > tip.point:
                    self._discard()
                    image = None if suspect else await self._fitting_image(tip)
                    if not await self._restart(image):
                        continue
                    self._began_at = self._at
                await self._replay(tip.point)
                break
            except IsolateGone as gone:
                self._discard()
                crashes += gone.error.kind == "crashed"
                if gone.error.kind != "crashed" or crashes >= TRIES:
                    if not image:
                        raise
                    suspect = image  # try without it: the image is to blame only if replay then succeeds
                    self._drop_checkpoint()
        if suspect:
            self._images.remove(suspect)
        self.last_used = self._clock.steady()

    async def _fitting_image(self, tip: Tip) -> Image | None:
        if self._checkpoint_at.point > tip.point or (self._checkpoint and _has_died(self._checkpoint)):
            self._drop_checkpoint()
        return await self._images.newest(tip, self._checkpoint_at) if self._is_kept and tip.cells else None

    async def _restart(self, image: Image | None) -> bool:
        """Get an isolate. Returns False if the image or checkpoint was useless, and has been dropped."""
        if image:
            self._drop_checkpoint()
            self.isolate, self._at = await self._pool.fresh(self._runtime), progress_of(image)
            if await self._images.load(image, self.isolate):
                self.maps_image = True
                return True
            self._images.remove(image)
            self._discard()
            return False
        if self._checkpoint:
            try:
                checkpoint = await asyncio.shield(self._checkpoint)
                self.isolate, self._at = await self._pool.copy_of(checkpoint), self._checkpoint_at
            except IsolateGone:
                self._drop_checkpoint()
            return self.isolate is not None
        self.isolate, self._at, self.maps_image = await self._pool.fresh(self._runtime), Progress(), False
        if self._runtime != self._pool.runtime().version:
            await self.isolate.ask("begin", "began", runtime=self._runtime)
        return True

    async def _replay(self, point: Point) -> None:
        isolate = self.isolate
        assert isolate
        if self._at.point == point:
            return
        compiler = self._pool.runtime(self._runtime).compiler if self.purpose == "run" else None
        self._report_progress(point)
        pages = replay.pages(self._database, self._session, self._at.point, point, compiler)
        async with contextlib.aclosing(pages):
            async for page, reached, seconds in pages:
                upgrading = self.purpose == "upgrade"
                report = await replay.play(
                    isolate, page, self._at.point, seconds, self._clock, upgrading=upgrading
                )
                self.advance(reached, report)
                self._report_progress(point)
                self._write_image(isolate, Occasion.WORK)
        if self._needs_checkpoint_now and self._is_kept:
            self._take_checkpoint()

    def _report_progress(self, goal: Point) -> None:
        self._replayed = self._at.point.cells, goal.cells
        if self._on_progress:
            self._on_progress(*self._replayed)

    # Running cells

    def advance(self, point: Point, report: Report) -> None:
        """The isolate has run more cells or ticks."""
        self._at = Progress(point, self._at.seconds + report.replay_seconds, report.heap_bytes)
        self.last_used = self._clock.steady()

    def roll_back(self) -> None:
        """A cell has failed in the isolate."""
        self._wary_until = self._at.point.cells + WARY_CELLS
        self._discard()

    def interrupt(self, why: CellError) -> None:
        """End whatever the isolate is running."""
        if self.isolate:
            self.isolate.kill(why)

    def rest(self) -> None:
        """Nothing runs in the isolate until the next `at`.

        After a fork, every page that the next cells write is copied. So a checkpoint waits for a pause,
        unless a rollback is likely or would be slow.
        """
        self._resting = False
        if self._catching_up and (self.is_catching_up or _is_final(self._catching_up)):
            return
        if not self._is_kept:
            self.drop()
        elif self._unsecured_seconds > MIN_CHECKPOINT_SECONDS:
            if self._needs_checkpoint_now:
                self._take_checkpoint()
            else:
                self._resting = True
                self._pause = self._pause or self._clock.call_later(PAUSE_SECONDS, self._on_pause)
            self._write_image(self._idle_isolate(), Occasion.WORK)

    def _on_pause(self) -> None:
        self._pause = None
        if self._resting and self._clock.steady() - self.last_used >= PAUSE_SECONDS / 2:
            self._take_checkpoint()
        elif self._resting:
            self._pause = self._clock.call_later(PAUSE_SECONDS, self._on_pause)

    # Checkpoints and images

    @property
    def _is_kept(self) -> bool:
        return self._pool.keeps_isolates and self.purpose == "run"

    @property
    def _unsecured_seconds(self) -> float:
        """What a rollback would have to replay."""
        return self._at.seconds - max(self._checkpoint_at.seconds, self._began_at.seconds)

    @property
    def _needs_checkpoint_now(self) -> bool:
        is_wary = self._at.point.cells < self._wary_until
        return self._unsecured_seconds > (MIN_CHECKPOINT_SECONDS if is_wary else URGENT_CHECKPOINT_SECONDS)

    def _take_checkpoint(self) -> None:
        if self.isolate and self.isolate.alive:
            self._set_checkpoint(self.isolate, self._at)

    def _set_checkpoint(self, parent: Isolate, at: Progress) -> None:
        checkpoint = self._pool.fork(parent, parked=True)
        self._drop_checkpoint()
        self._checkpoint, self._checkpoint_at = checkpoint, at
        checkpoint.add_done_callback(_finished)

    def _write_image(self, isolate: Isolate | None, occasion: Occasion) -> None:
        if isolate and self._is_kept and self._images.are_due(self._at, occasion):
            self._writer = self._pool.fork(isolate, parked=True)
            self._images.save(self._at, self._runtime, self._writer, self.epoch)

    def on_long_pause(self) -> None:
        self._write_image(self._idle_isolate(), Occasion.PAUSE)
        self._images.offer_newest()

    def retire(self) -> None:
        """End every process. If an image is worthwhile, the one that is furthest along writes it first."""
        isolate = self._idle_isolate()
        at = self._at if isolate else self._checkpoint_at
        if (isolate or self._checkpoint) and self._is_kept and self._images.are_due(at, Occasion.EVICTION):
            source: asyncio.Future[Isolate]
            if isolate:
                source, self.isolate = asyncio.get_running_loop().create_future(), None
                source.set_result(isolate)
            elif self._checkpoint:
                source, self._checkpoint = self._checkpoint, None
            self._images.save(at, self._runtime, source, self.epoch)
        elif isolate and self._writer and not self._writer.done():  # the isolate has yet to fork that writer
            self.isolate = None
            self._writer.add_done_callback(lambda _: isolate.kill())
        self._images.offer_newest(is_last_chance=True)
        self.drop()

    async def branch_from(self, origin: "Heap", cells: int) -> None:
        """Start from a copy of the other heap, if it has one that is not past `cells`."""
        isolate, checkpoint = origin._idle_isolate(), _finished(origin._checkpoint)
        if isolate and origin._at.point.cells <= cells:
            self._set_checkpoint(isolate, origin._at)
        elif checkpoint and origin._checkpoint_at.point.cells <= cells:
            self._set_checkpoint(checkpoint, origin._checkpoint_at)
        if self._checkpoint:
            self._runtime, self.maps_image = origin._runtime, origin.maps_image
            await asyncio.wait([self._checkpoint])

    def cut(self, cells: int) -> None:
        """The log has been rewound to `cells`."""
        self._stop_catching_up()
        self._images.reconsider()
        if self._at.point.cells > cells or not cells:
            self._discard()
        if self._checkpoint_at.point.cells > cells:
            self._drop_checkpoint()

    def drop(self) -> None:
        self._stop_catching_up()
        self._discard()
        self._drop_checkpoint()

    def _stop_catching_up(self) -> None:
        if self._catching_up and self._catching_up.cancel():
            self._discard()
        self._catching_up = None

    def _discard(self) -> None:
        """The isolate no longer matches the log."""
        self._resting = False
        if self.isolate:
            self.isolate.kill()
            self.isolate = None

    def _drop_checkpoint(self) -> None:
        if self._checkpoint:
            self._checkpoint.add_done_callback(kill_once_forked)
        self._checkpoint, self._checkpoint_at = None, Progress()


def _finished(task: "asyncio.Task[Isolate] | None") -> Isolate | None:
    return task.result() if task and task.done() and not task.exception() else None


def _has_died(task: "asyncio.Task[Isolate]") -> bool:
    return task.done() and not ((process := _finished(task)) and process.alive)


def _is_final(catching_up: "asyncio.Task[None]") -> bool:
    """Whether the replay failed in a way that another try would repeat."""
    error = None if catching_up.cancelled() else catching_up.exception()
    return isinstance(error, IsolateGone) and error.error.kind != "crashed"
