"""Heap images that travel: a cluster's `Elsewhere`. Whatever fails here only costs a replay.

An image is announced in PostgreSQL before it is even on disk. So a handover need not wait for the upload: the
next owner does, if that is quicker than replay.
"""

import asyncio
import contextlib
import os
import uuid
from collections.abc import Awaitable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO, TypeVar

from computerd.cluster import image_rows
from computerd.cluster.bucket import Bucket
from computerd.cluster.image_pieces import Pieces
from computerd.cluster.postgres import Postgres, Row
from computerd.errors import ComputerdError
from computerd.pool.image import Damaged, Image, Opener, Owner
from computerd.store.log import Point
from computerd.tasks import Tasks

T = TypeVar("T")
FETCH_SECONDS, FETCHED_BYTES_PER_SECOND = 0.03, 2e8
WORTH_FACTOR = 1.5  # an upload must save so many times as much replay as its fetch would take
MAX_UPLOADS, MAX_CHANGES = 64, 1000  # that may wait at once. Any more are dropped
UPLOADERS, DOWNLOADERS = 2, 4
SETTLE_SECONDS = 0.3
LOOK_SECONDS = 1
POLL_SECONDS = 0.05  # for an image that is on its way
STILL_COMING_SECONDS = 1
SWEEP_SECONDS, SWEEP_AGAIN_SECONDS = 1, 10  # between sweeps, and after one that failed


class ClusterImages:
    def __init__(self, postgres: Postgres, bucket: Bucket, address_seed: bytes, max_bytes: int) -> None:
        self.address_seed = address_seed
        self._postgres = postgres
        self._bucket = bucket
        self._max_bytes = max_bytes
        self._in_order = asyncio.Lock()
        self._changes: set[asyncio.Task[Any]] = set()
        self._uploads: dict[str, asyncio.Task[bool]] = {}  # by the image's id
        self._uploaders = ThreadPoolExecutor(UPLOADERS, "image-upload")
        self._downloaders = ThreadPoolExecutor(DOWNLOADERS, "image-download")
        self._untidy = asyncio.Event()
        self._untidy.set()
        self._chores = Tasks()
        self._chores.spawn(self._sweep())
        self._chores.spawn(self._say_still_coming())

    def seconds_to_fetch(self, size: int) -> float:
        return FETCH_SECONDS + size / FETCHED_BYTES_PER_SECOND

    # Changes to what a session has

    def share(self, origin: Owner, copy: Owner, cells: int | None) -> None:
        self._in_turn(self._change(image_rows.SHARE, origin, copy=copy.session, cells=cells))

    def clear(self, whose: Owner, beyond: int) -> None:
        self._in_turn(self._change(image_rows.CLEAR, whose, beyond=beyond))

    def remove(self, whose: Owner, image: Image) -> None:
        self._in_turn(self._change(image_rows.REMOVE, whose, seal=image.seal))

    async def settle(self) -> None:
        if self._changes:
            await asyncio.wait(self._changes, timeout=SETTLE_SECONDS)

    def _in_turn(self, change: Coroutine[Any, Any, T]) -> "asyncio.Task[T] | None":
        async def run() -> T:
            async with self._in_order:
                return await change

        def on_done(task: "asyncio.Task[T]") -> None:
            self._changes.discard(task)
            change.close()

        if len(self._changes) >= MAX_CHANGES:
            change.close()
            return None
        self._changes.add(task := asyncio.create_task(run()))
        task.add_done_callback(on_done)
        return task

    async def _change(self, statement: str, whose: Owner, **parameters: object) -> None:
        with contextlib.suppress(ComputerdError):
            if await self._ask(statement, whose, **parameters):
                self._untidy.set()

    async def _ask(self, statement: str, whose: Owner | None = None, **parameters: object) -> list[Row]:
        return await self._postgres.fetch(statement, parameters | (_named(whose) if whose else {}))

    # Uploading

    def offer(
        self, whose: Owner, image: Image, seal: Awaitable[bytes | None], opener: Opener
    ) -> "asyncio.Task[bool] | None":
        lead = round(1000 * WORTH_FACTOR * self.seconds_to_fetch(image.size))
        if image.milliseconds < lead or image.size > self._max_bytes or len(self._uploads) >= MAX_UPLOADS:
            return None
        image_id = uuid.uuid4().hex

        async def announce() -> bytes | None:
            """The seal if the image is wanted, b"" if it is not, and None after a failure."""
            with contextlib.suppress(ComputerdError):
                row: dict[str, object] = {
                    "seal": (sealed := await seal),
                    "milliseconds": image.milliseconds,
                    "bytes": image.size,
                }
                row |= {"id": image_id, "lead": lead, **image.point._asdict()}
                return sealed if sealed and await self._ask(image_rows.ANNOUNCE, whose, **row) else b""
            return None

        if not (announced := self._in_turn(announce())):
            return None
        task = self._uploads[image_id] = asyncio.create_task(self._upload(whose, image_id, announced, opener))
        task.add_done_callback(lambda _: self._uploads.pop(image_id))
        return task

    async def _upload(
        self, whose: Owner, image_id: str, announced: Awaitable[bytes | None], opener: Opener
    ) -> bool:
        if not (seal := await announced):
            return seal is not None
        pieces, loop = Pieces(self._bucket, whose.workspace_id, image_id), asyncio.get_running_loop()
        try:
            file = await opener(seal)
            size = os.fstat(file.fileno()).st_size
            digests = await loop.run_in_executor(self._uploaders, pieces.upload, file, size)
            if await self._ask(image_rows.FINISH, id=image_id, digests=digests, bytes=size):
                await self._ask(image_rows.THIN, whose)
            else:  # it was taken for abandoned, or its workspace is gone
                await loop.run_in_executor(self._uploaders, pieces.delete)
            return True
        except (OSError, ComputerdError):
            await self._change(image_rows.GIVE_UP, whose, id=image_id)
            return False
        finally:
            pieces.stopped.set()
            self._untidy.set()

    async def _say_still_coming(self) -> None:
        while True:
            await asyncio.sleep(STILL_COMING_SECONDS)
            if self._uploads:
                with contextlib.suppress(ComputerdError):
                    await self._ask(image_rows.STILL_COMING, ids=list(self._uploads))

    # Fetching

    async def of(self, whose: Owner) -> list[Image]:
        await self.settle()
        rows = await self._postgres.fetch(image_rows.OF_SESSION, _named(whose), seconds=LOOK_SECONDS)
        return [Image(Point(cells, ticks), ms, seal, size=size) for cells, ticks, ms, seal, size in rows]

    def incoming(self, whose: Owner, image: Image) -> "_Download":
        return _Download(self, whose, image.seal)

    # Room

    async def _sweep(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            await self._untidy.wait()
            self._untidy.clear()
            try:
                await self._ask(image_rows.FIT_BUDGET, most=self._max_bytes)
                while unwanted := await self._ask(image_rows.UNWANTED):
                    for workspace_id, image_id in unwanted:
                        pieces = Pieces(self._bucket, workspace_id, image_id)
                        await loop.run_in_executor(self._uploaders, pieces.delete)
                        await self._ask(image_rows.FORGET, id=image_id)
                await asyncio.sleep(SWEEP_SECONDS)
            except (OSError, ComputerdError):
                self._untidy.set()
                await asyncio.sleep(SWEEP_AGAIN_SECONDS)

    async def close(self, seconds: float) -> None:
        if unfinished := [*self._changes, *self._uploads.values()]:
            await asyncio.wait(unfinished, timeout=seconds)
        for task in unfinished:
            task.cancel()
        self._chores.cancel()


class _Download:
    def __init__(self, images: ClusterImages, whose: Owner, seal: bytes) -> None:
        self._images = images
        self._whose = whose
        self._seal = seal
        self._id, self._digests = "", b""

    async def size(self) -> int:
        """It waits for as long as the image is on its way."""
        while rows := await self._images._ask(image_rows.TAKE, self._whose, seal=self._seal):
            [(self._id, size, self._digests)] = rows
            if self._digests:
                return int(size)
            await asyncio.sleep(POLL_SECONDS)
        return 0

    async def write_to(self, file: BinaryIO, size: int) -> None:
        images, loop = self._images, asyncio.get_running_loop()
        pieces = Pieces(images._bucket, self._whose.workspace_id, self._id)
        try:
            await loop.run_in_executor(images._downloaders, pieces.download, file, size, self._digests)
        except Damaged:
            await images._change(image_rows.GIVE_UP, self._whose, id=self._id)
            images._untidy.set()
            raise
        finally:
            pieces.stopped.set()

    def close(self) -> None:
        pass


def _named(whose: Owner) -> dict[str, str]:
    return {"workspace": whose.workspace_id, "session": whose.session}
