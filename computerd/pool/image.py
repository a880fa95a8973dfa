"""What identifies an image, and the interfaces through which a cluster shares images between daemons."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import BinaryIO, NamedTuple, Protocol

from blake3 import blake3

from computerd.store.log import Point

DIGEST_BYTES = 16


class Owner(NamedTuple):
    """A session, by digests of the names.

    In a cluster the workspace's id follows its digest, since the images of a deleted namesake may still be on
    this disk.
    """

    workspace: str
    session: str

    @property
    def workspace_digest(self) -> str:
        return self.workspace[: 2 * DIGEST_BYTES]

    @property
    def workspace_id(self) -> str:
        return self.workspace[2 * DIGEST_BYTES :]


def owner(workspace: str, session: str, workspace_id: str = "") -> Owner:
    return Owner(digest(workspace) + workspace_id, digest(session))


def digest(name: str) -> str:
    return blake3(name.encode()).hexdigest(DIGEST_BYTES)


class Image(NamedTuple):
    point: Point
    milliseconds: int  # how long a replay up to `point` would take
    seal: bytes
    inode: int = 0
    size: int = 0

    @property
    def file(self) -> tuple[int, bytes]:
        """Identifies the file, which forks share. The inode alone would not: a deleted file's is reused."""
        return self.inode, self.seal


class Damaged(OSError):
    """Part of an image is missing, or is not what was stored."""


class Incoming(Protocol):
    """An image on its way to the disk. Its methods raise OSError or ComputerdError."""

    async def size(self) -> int:
        """0 if the image is not coming."""

    async def write_to(self, file: BinaryIO, size: int) -> None:
        """Copy the image into the file, and close the file."""

    def close(self) -> None: ...


Opener = Callable[[bytes], Awaitable[BinaryIO]]  # of the image with that seal, once it is on disk


class Elsewhere(Protocol):
    """Where other daemons find images. Changes are made in the background, in order, and may be lost."""

    address_seed: bytes  # the same for all daemons

    def seconds_to_fetch(self, size: int) -> float: ...

    def offer(
        self, whose: Owner, image: Image, seal: Awaitable[bytes | None], opener: Opener
    ) -> "asyncio.Task[bool] | None":
        """Upload the image, if that is worthwhile. The task gives False if another try might succeed."""

    def share(self, origin: Owner, copy: Owner, cells: int | None) -> None: ...

    def clear(self, whose: Owner, beyond: int) -> None: ...

    def remove(self, whose: Owner, image: Image) -> None: ...

    async def of(self, whose: Owner) -> list[Image]:
        """Oldest first, with those that are on their way. Raises ComputerdError."""

    def incoming(self, whose: Owner, image: Image) -> Incoming: ...

    async def settle(self) -> None:
        """Wait, though not for long, until the next owner would hear of all that has been offered."""

    async def close(self, seconds: float) -> None: ...
