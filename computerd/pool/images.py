"""The folder of heap images: whose they are, how much room they may take, and writing them.

An image is only a cache. The daemon never reads one, and the isolate that maps it checks it.
"""

import asyncio
import contextlib
import functools
import itertools
import os
from collections import Counter, OrderedDict
from collections.abc import Awaitable, Iterable
from pathlib import Path
from typing import BinaryIO

from computerd.errors import ComputerdError
from computerd.pool.image import Elsewhere, Image, Incoming, digest
from computerd.pool.image import Owner as Owner
from computerd.pool.image import owner as owner
from computerd.pool.incoming_image import IncomingImage
from computerd.pool.isolate import Isolate, IsolateGone, kill_once_forked
from computerd.store.log import Point
from computerd.tasks import Tasks

SEED_FILE, SEED_BYTES = "addresses", 32  # the seed decides where heaps lie in memory
IMAGES_PER_SESSION = 4
WRITERS = 2
SAVE_SECONDS = 120
RESERVE_BYTES = 1 << 30  # of the disk stay free for workspaces, or half of a small disk


class ImageFolder:
    def __init__(self, path: Path, max_bytes: int, elsewhere: Elsewhere | None) -> None:
        self._path = path
        self.elsewhere = elsewhere
        self._max_bytes = max_bytes
        self._shelves: OrderedDict[Owner, list[Image]] = OrderedDict()  # least recently used first
        self._links = Counter[tuple[int, bytes]]()
        self._saving: dict[asyncio.Task[None], tuple[Owner, Image]] = {}
        self._writers = asyncio.Semaphore(WRITERS)
        self._closings = Tasks()
        self._parts = itertools.count()
        self._promised_bytes = 0  # to the images that are being written
        self.used_bytes = 0
        self.max_saving = 64  # images under way at once, each of which holds a process
        self.address_seed = elsewhere.address_seed if elsewhere else self._read_seed()

    def _read_seed(self) -> bytes:
        with contextlib.suppress(OSError):
            if len(stored := (self._path / SEED_FILE).read_bytes()) == SEED_BYTES:
                return stored
        seed = os.urandom(SEED_BYTES)
        with contextlib.suppress(OSError):  # it is tried again with the first image
            self._write_seed(seed)
        return seed

    def _write_seed(self, seed: bytes) -> None:
        self._path.mkdir(mode=0o700, exist_ok=True)
        (self._path / SEED_FILE).write_bytes(seed)

    def scan(self, workspaces: Iterable[str]) -> None:
        """At start, list the images that an earlier run left, and delete all other files. It blocks."""
        living, found = set(map(digest, workspaces)), []
        with contextlib.suppress(OSError):
            for entry in os.scandir(self._path):
                with contextlib.suppress(OSError):
                    stat, named = entry.stat(), _parse(entry.name)
                    if named and named[0].workspace_digest in living:
                        image = named[1]._replace(inode=stat.st_ino, size=stat.st_size)
                        found.append((stat.st_mtime, named[0], image))
                    elif entry.name != SEED_FILE:
                        os.unlink(entry)
        for _, whose, image in sorted(found):
            self._shelve(whose, image)

    def _file(self, whose: Owner, image: Image) -> Path:
        return self._path / "-".join(map(str, (*whose, *image.point, image.milliseconds, image.seal.hex())))

    # One session's images

    def of(self, whose: Owner) -> list[Image]:
        """Oldest first."""
        return list(self._shelves.get(whose, ()))

    def under_way(self, whose: Owner) -> "dict[asyncio.Task[None], Image]":
        return {task: image for task, (each, image) in self._saving.items() if each == whose}

    def open(self, whose: Owner, image: Image) -> BinaryIO:
        if whose in self._shelves:
            self._shelves.move_to_end(whose)
        return open(self._file(whose, image), "rb", buffering=0)

    def share(self, origin: Owner, copy: Owner, cells: int | None = None) -> None:
        """Give `copy` the images of `origin`, up to `cells` cells, in place of its own."""
        self.clear(copy)
        if self.elsewhere:
            self.elsewhere.share(origin, copy, cells)
        for image in self.of(origin):
            if cells is None or image.point.cells <= cells:
                with contextlib.suppress(OSError):
                    os.link(self._file(origin, image), self._file(copy, image))
                    self._shelve(copy, image)

    def clear(self, whose: Owner, beyond: int = -1) -> None:
        """Remove the session's images of more than `beyond` cells, also those that are being written."""
        self._clear_here(whose, beyond)
        if self.elsewhere:
            self.elsewhere.clear(whose, beyond)

    def _clear_here(self, whose: Owner, beyond: int = -1) -> None:
        for task, image in self.under_way(whose).items():
            if image.point.cells > beyond:
                task.cancel()
        for image in self.of(whose):
            if image.point.cells > beyond:
                self.remove(whose, image)

    def clear_workspace(self, name: str) -> None:
        """Remove the workspace's images from this disk. A cluster's copies stay."""
        workspace = digest(name)
        for whose in [*self._shelves, *(each for each, _ in self._saving.values())]:
            if whose.workspace_digest == workspace:
                self._clear_here(whose)

    def remove(self, whose: Owner, image: Image) -> None:
        shelf = self._shelves.get(whose, [])
        if image not in shelf:
            return
        shelf.remove(image)
        if not shelf:
            del self._shelves[whose]
        self._links[image.file] -= 1
        if not self._links[image.file]:
            del self._links[image.file]
            self.used_bytes -= image.size
        self._unlink(self._file(whose, image))

    def _unlink(self, file: Path) -> None:
        """A large file takes long to free. That happens as it is closed, which is left to a thread."""
        with contextlib.suppress(OSError):
            self._closings.spawn(asyncio.to_thread(os.close, os.open(file, os.O_PATH)))
        with contextlib.suppress(OSError):
            file.unlink()

    def _shelve(self, whose: Owner, image: Image) -> None:
        self._shelves[whose] = sorted([*self.of(whose), image])
        self._shelves.move_to_end(whose)
        self.used_bytes += 0 if self._links[image.file] else image.size
        self._links[image.file] += 1

    def _thin(self, whose: Owner) -> None:
        """Older images serve rewinds and forks. When there are too many, drop the least useful."""
        while len(shelf := self.of(whose)) > IMAGES_PER_SESSION:
            starts = [0, *(image.milliseconds for image in shelf)]
            saved = {image: image.milliseconds - starts[index] for index, image in enumerate(shelf[:-1])}
            self.remove(whose, min(saved, key=saved.__getitem__))

    # Room

    def _disk_shortfall(self) -> int:
        try:
            disk = os.statvfs(self._path.parent)
        except OSError:
            return 0
        return min(RESERVE_BYTES, disk.f_blocks * disk.f_frsize // 2) - disk.f_bavail * disk.f_frsize

    @property
    def disk_is_short(self) -> bool:
        return self._disk_shortfall() > 0

    async def make_way(self, wholly: bool = False) -> None:
        """Keep within the budget, and leave the disk's reserve free."""
        if self._shelves and self._make_room(self._max_bytes if wholly else 0):
            await self._closings.wait()

    def _make_room(self, size: int) -> bool:
        """Remove the images of the sessions that were least recently used. Returns whether it did."""
        most = min(self._max_bytes, self.used_bytes - self._disk_shortfall()) - self._promised_bytes - size
        before = self.used_bytes
        while self._shelves and self.used_bytes > most:
            whose, shelf = next(iter(self._shelves.items()))
            self.remove(whose, shelf[0])
        return self.used_bytes < before

    def could_hold(self, size: int) -> bool:
        most = min(self._max_bytes, self.used_bytes - self._disk_shortfall())
        return size + self._promised_bytes <= most

    # Writing

    @property
    def is_busy(self) -> bool:
        return len(self._saving) >= self.max_saving

    async def has_time(self) -> None:
        while self.is_busy:
            await asyncio.wait(self._saving, return_when=asyncio.FIRST_COMPLETED)

    def save(
        self, whose: Owner, image: Image, seal: Awaitable[bytes | None], source: "asyncio.Future[Isolate]"
    ) -> None:
        """Write the heap of `source`, which is at rest and is ended afterwards. A failure only costs time."""
        task = asyncio.create_task(self._save(whose, image, seal, source))
        self._saving[task] = whose, image
        task.add_done_callback(self._saving.pop)
        task.add_done_callback(lambda _: source.add_done_callback(kill_once_forked))

    async def _save(
        self, whose: Owner, image: Image, seal: Awaitable[bytes | None], source: "asyncio.Future[Isolate]"
    ) -> None:
        with contextlib.suppress(OSError, IsolateGone, ComputerdError):
            image = image._replace(seal=await seal or b"")
            isolate = await asyncio.shield(source)
            async with self._writers, asyncio.timeout(SAVE_SECONDS):
                if image.seal:
                    await self.receive(whose, image, IncomingImage(isolate, image.seal))

    async def receive(self, whose: Owner, image: Image, incoming: Incoming) -> Image | None:
        """Store the image. Returns None if it did not come or fit. Raises OSError or ComputerdError."""
        with contextlib.closing(incoming):
            size = await incoming.size()
            if not size or not self.could_hold(size):
                return None
            self._make_room(size)
            self._promised_bytes += size
            part = self._path / f"{next(self._parts)}.part"
            try:
                if not (self._path / SEED_FILE).exists():
                    self._write_seed(self.address_seed)
                file = open(part, "wb", opener=functools.partial(os.open, mode=0o600))  # noqa: SIM115
                image = image._replace(inode=os.fstat(file.fileno()).st_ino, size=size)
                await incoming.write_to(file, size)
                for same in (each for each in self.of(whose) if each.point == image.point):
                    self.remove(whose, same)
                part.rename(self._file(whose, image))
            finally:
                self._promised_bytes -= size
                self._unlink(part)
        self._shelve(whose, image)
        self._thin(whose)
        return image

    async def settle(self) -> None:
        """Before a workspace goes to another daemon, wait until that daemon can find its images."""
        if self.elsewhere:
            await self.elsewhere.settle()

    async def close(self, seconds: float) -> None:
        for timeout in seconds, None:
            if self._saving:
                await asyncio.wait(self._saving, timeout=timeout)
            for task in self._saving:
                task.cancel()
        if self.elsewhere:
            await self.elsewhere.close(seconds)


def _parse(name: str) -> tuple[Owner, Image] | None:
    try:
        workspace, session, cells, ticks, milliseconds, seal = name.split("-")
        point = Point(int(cells), int(ticks))
        return Owner(workspace, session), Image(point, int(milliseconds), bytes.fromhex(seal))
    except ValueError:
        return None
