"""Puts a whole file into the cluster. It blocks."""

import os
from pathlib import Path

from computerd.cluster import forms
from computerd.cluster.archive import Archive, in_parallel
from computerd.cluster.forms import Block, Manifest, Origin
from computerd.errors import ComputerdError
from computerd.store import format

BLOCK_BYTES = forms.BLOCK_PAGES * format.PAGE_BYTES
_HEADER = b"SQLite format 3\0" + format.PAGE_BYTES.to_bytes(2)


def upload(archive: Archive, epoch: int, path: Path) -> None:
    """Make a file that has no log the first copy of a workspace that has no commit."""
    origin = Origin(epoch, 1)
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if file.read(len(_HEADER)) != _HEADER or size % format.PAGE_BYTES:
            raise ComputerdError("storage", "the file is damaged, or is not a computerd workspace")

        def put(offset: int) -> str:
            content = os.pread(file.fileno(), BLOCK_BYTES, offset)
            return archive.put(Block(content if offset else format.in_wal_mode(content)), origin)

        archive.expect_objects()
        blocks = list(in_parallel(put, range(0, size, BLOCK_BYTES)))
    stamp = forms.checksum("".join(blocks).encode())
    archive.begin_with_copy(epoch, Manifest(1, stamp, size // format.PAGE_BYTES, forms.BLOCK_PAGES, blocks))
