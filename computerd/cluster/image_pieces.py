"""An image in the bucket: compressed pieces, each checked against the digest that PostgreSQL has of it.

An image is native memory, so what the bucket gives is never trusted. All of this blocks.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO, TypeVar

import zstandard
from blake3 import blake3

from computerd.cluster.bucket import Bucket
from computerd.pool.image import Damaged

T = TypeVar("T")
PIECE_BYTES = 4 << 20
DIGEST_BYTES = 32
AT_ONCE = 4


class Pieces:
    def __init__(self, bucket: Bucket, workspace_id: str, image_id: str) -> None:
        self._bucket = bucket
        self._folder = f"workspaces/{workspace_id}/images/{image_id}"
        self.stopped = threading.Event()  # set it to end a transfer soon

    def upload(self, file: BinaryIO, size: int) -> bytes:
        """Returns the digests. It closes the file."""

        def send(number: int) -> bytes:
            content = os.pread(file.fileno(), PIECE_BYTES, number * PIECE_BYTES)
            piece = zstandard.compress(content, 1)
            self._bucket.put(f"{self._folder}/{number}", piece)
            return blake3(piece).digest()

        with file:
            return b"".join(self._each(send, size))

    def download(self, file: BinaryIO, size: int, digests: bytes) -> None:
        """It closes the file."""

        def receive(number: int) -> None:
            piece = self._bucket.get(f"{self._folder}/{number}")
            at = number * DIGEST_BYTES
            if piece is None or blake3(piece).digest() != digests[at : at + DIGEST_BYTES]:
                raise Damaged
            os.pwrite(file.fileno(), zstandard.decompress(piece), number * PIECE_BYTES)
            os.fdatasync(file.fileno())  # a commit on the same disk may have to wait for all that is unsynced

        with file:
            self._each(receive, size)

    def delete(self) -> None:
        self._bucket.delete_folder(self._folder)

    def _each(self, transfer: Callable[[int], T], size: int) -> list[T]:
        def unless_stopped(number: int) -> T:
            if self.stopped.is_set():
                raise InterruptedError
            return transfer(number)

        with ThreadPoolExecutor(AT_ONCE, "image") as threads:
            return list(threads.map(unless_stopped, range(-(-size // PIECE_BYTES))))
