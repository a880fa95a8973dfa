"""One session's images: when another is worth writing, and which one fits its log."""

import asyncio
import contextlib
import enum
import functools
import sqlite3
import time
from collections.abc import Awaitable, Callable
from typing import BinaryIO, NamedTuple

from blake3 import blake3

from computerd.errors import ComputerdError
from computerd.pool.image import Damaged, Elsewhere, Image, Owner
from computerd.pool.isolate import Isolate
from computerd.pool.pool import IsolatePool
from computerd.protocol import control
from computerd.store import log
from computerd.store.database import Database
from computerd.store.log import Point

LOAD_SECONDS = 0.001
LOADED_BYTES_PER_SECOND = 4e9
OFFER_AGAIN_SECONDS = 5
MIN_FETCH_PATIENCE_SECONDS = 1


class Progress(NamedTuple):
    """How far a heap has got."""

    point: Point = Point()
    seconds: float = 0.0  # how long a replay up to `point` would take
    heap_bytes: int = 0

    @property
    def load_seconds(self) -> float:
        return LOAD_SECONDS + self.heap_bytes / LOADED_BYTES_PER_SECOND


class Occasion(enum.Enum):
    """(factor, extra): an image is written if replay would take over factor * loading + extra seconds."""

    EVICTION = 1, 0
    PAUSE = 10, 0
    WORK = 100, 1


class HeapImages:
    def __init__(
        self, whose: Callable[[], Owner], session: str, database: Database, pool: IsolatePool
    ) -> None:
        self._whose = whose
        self._session = session
        self._database = database
        self._pool = pool
        self._folder = pool.images
        self._saved_at = 0.0  # `Progress.seconds` of the last image, even if there was no room for it
        # The rest is about the images that a cluster keeps
        self._has_looked = False
        self._fetched: set[bytes] = set()  # seals, each of which gets one try
        self._offered: Point | None = None
        self._offer_again_at: float | None = None  # after a failure

    @functools.cached_property
    def _owner(self) -> Owner:
        """Asked late: a workspace that follows a deletion has its id only once its file is open."""
        return self._whose()

    def are_due(self, heap: Progress, occasion: Occasion) -> bool:
        factor, extra = occasion.value
        worthwhile_before = heap.seconds - factor * heap.load_seconds - extra
        if worthwhile_before <= self._saved_at:
            return False
        folder, under_way = self._folder, self._folder.under_way(self._owner)
        known = (each.milliseconds / 1000 for each in [*folder.of(self._owner), *under_way.values()])
        self._saved_at = max(self._saved_at, max(known, default=0))
        has_to_wait = folder.is_busy or (under_way and occasion is not Occasion.EVICTION)
        return worthwhile_before > self._saved_at and not has_to_wait and folder.could_hold(1)

    def save(
        self, heap: Progress, runtime: int, source: "asyncio.Future[Isolate]", epoch: int | None
    ) -> None:
        """The seal is read now, so that no later change to the log comes between."""
        self._saved_at = heap.seconds
        sealing = self._sealing(heap.point, runtime)
        seal = self._database.run(sealing, durable=False, epoch=epoch, size=0)
        seal.add_done_callback(lambda done: done.cancelled() or done.exception())
        image = Image(heap.point, round(heap.seconds * 1000), b"")
        self._folder.save(self._owner, image, seal, source)
        self._offer(image._replace(size=heap.heap_bytes), seal)

    def offer_newest(self, *, is_last_chance: bool = False) -> None:
        """Offer the newest image to the cluster, if it has not been offered or the upload failed."""
        if not self._folder.elsewhere or self._folder.under_way(self._owner):
            return
        again_at = self._offer_again_at
        is_due_again = again_at is not None and (is_last_chance or again_at <= time.monotonic())
        for image in self._folder.of(self._owner)[-1:]:
            if image.point != self._offered or is_due_again:
                seal: asyncio.Future[bytes | None] = asyncio.get_running_loop().create_future()
                seal.set_result(image.seal)
                self._offer(image, seal)

    def _offer(self, image: Image, seal: Awaitable[bytes | None]) -> None:
        def on_done(offer: "asyncio.Task[bool]") -> None:
            if not offer.cancelled() and not offer.result():
                self._offer_again_at = time.monotonic() + OFFER_AGAIN_SECONDS

        self._offered, self._offer_again_at = image.point, None
        elsewhere = self._folder.elsewhere
        if elsewhere and (offer := elsewhere.offer(self._owner, image, seal, self._open_when_written)):
            offer.add_done_callback(on_done)

    async def _open_when_written(self, seal: bytes) -> BinaryIO:
        if coming := self._folder.under_way(self._owner):
            await asyncio.wait(coming)
        for image in self._folder.of(self._owner):
            if image.seal == seal:
                return self._folder.open(self._owner, image)
        raise FileNotFoundError

    def _sealing(self, point: Point, runtime: int) -> Callable[[sqlite3.Connection], bytes | None]:
        key = self._pool.ready.image_keys[runtime - 1]
        return functools.partial(_seal, key, self._owner, self._session, point)

    async def newest(self, tip: log.Tip, beyond: Progress) -> Image | None:
        """The newest image that fits the log and beats a replay from `beyond`. Unfit ones are removed."""
        here = await self._newest_here(tip, beyond)
        if (elsewhere := self._folder.elsewhere) and not self._has_looked:
            with contextlib.suppress(OSError, ComputerdError):
                if fetched := await self._fetch(elsewhere, tip, progress_of(here) if here else beyond):
                    return fetched
            return await self._newest_here(tip, beyond)  # `here` may have been removed to make room
        return here

    async def _fetch(self, elsewhere: Elsewhere, tip: log.Tip, beyond: Progress) -> Image | None:
        """Download an image from the cluster, but give up once a replay would have been quicker."""
        offered = await elsewhere.of(self._owner)
        self._has_looked = True
        for image in reversed(offered):
            gain = _gain(image, beyond) - elsewhere.seconds_to_fetch(image.size)
            if not await self._fits(image, tip):
                elsewhere.remove(self._owner, image)
            elif gain > 0 and image.seal not in self._fetched:
                self._fetched.add(image.seal)
                with contextlib.suppress(Damaged):
                    async with asyncio.timeout(max(gain, MIN_FETCH_PATIENCE_SECONDS)):
                        incoming = elsewhere.incoming(self._owner, image)
                        if fetched := await self._folder.receive(self._owner, image, incoming):
                            self._offered = image.point
                            return fetched
        return None

    async def _fits(self, image: Image, tip: log.Tip) -> bool:
        sealing = self._sealing(image.point, tip.runtime)
        return image.point <= tip.point and image.seal == await self._database.run(
            sealing, durable=False, size=0
        )

    async def _newest_here(self, tip: log.Tip, beyond: Progress) -> Image | None:
        coming = self._folder.under_way(self._owner)
        if saved := [gain for each in coming.values() if (gain := _gain(each, beyond)) > 0]:
            await asyncio.wait(coming, timeout=max(saved))
        for image in reversed(self._folder.of(self._owner)):
            if _gain(image, beyond) <= 0:
                return None
            if await self._fits(image, tip):
                return image
            self.remove(image)
        return None

    async def load(self, image: Image, isolate: Isolate) -> bool:
        try:
            with self._folder.open(self._owner, image) as file:
                isolate.order(control.TAKE_IMAGE, [file.fileno()])
        except OSError:
            return False
        return bool(await isolate.ask("load", "loaded", seal=image.seal))

    def remove(self, image: Image) -> None:
        self._folder.remove(self._owner, image)
        if self._folder.elsewhere and image.seal in self._fetched:  # the fault is not this disk's
            self._folder.elsewhere.remove(self._owner, image)
        self.reconsider()

    def reconsider(self) -> None:
        self._saved_at, self._has_looked, self._offered = 0, False, None


def progress_of(image: Image) -> Progress:
    return Progress(image.point, image.milliseconds / 1000, image.size)


def _gain(image: Image, otherwise: Progress) -> float:
    """The seconds that the image saves over starting from `otherwise`, which needs no loading."""
    found = progress_of(image)
    return found.seconds - otherwise.seconds - (found.load_seconds if otherwise.point.cells else 0)


def _seal(key: bytes, whose: Owner, session: str, point: Point, db: sqlite3.Connection) -> bytes | None:
    """A digest of all that an image depends on: the process that maps it, the workspace, and the log."""
    mark = log.mark(db, session, point)
    return mark and blake3(key + whose.workspace.encode() + mark).digest(control.SEAL_BYTES)
