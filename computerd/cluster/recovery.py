"""Rebuilds a workspace's file from its compacted copy and the commits since. All of it blocks."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from computerd.cluster import forms
from computerd.cluster.archive import Archive, Head, in_parallel
from computerd.cluster.forms import Block, Damaged, Manifest, Pages
from computerd.store.format import PAGE_BYTES
from computerd.store.replication import Ended

INLINE_RUNS_PER_BATCH = 16
NO_COPY = Manifest(0, b"", 0, forms.BLOCK_PAGES, [])


class Overlay:
    """The pages that were committed after some position, each in its place in a file.

    The commits are read from the newest back, so each page is written once.
    """

    def __init__(self, archive: Archive, file: int) -> None:
        self._archive = archive
        self._file = file
        self._written = bytearray()  # for each page, counted from 0
        self.file_pages = 0
        self._oldest = b""  # the stamp before the commits that have been read
        self._uncut = 0  # no commit has made the file shorter than this

    def lay(self, head: Head, position: int, stamp: bytes, file_pages: int) -> None:
        """Write what came after the state that has this position, stamp and size."""
        self.file_pages = self._uncut = file_pages
        self._written, self._oldest = bytearray(file_pages), head.stamp
        batches = self._batches(head, position)
        # Commits that are all inline must not queue behind transfers from a bucket that is away.
        for pages, uncut in in_parallel(self._fetch, batches, is_quick=_is_inline):
            for run, limit in zip(pages, uncut, strict=True):
                self._write(run, limit)
        if self._oldest != stamp:
            raise Damaged(f"its commits do not follow from position {position}")
        self._uncut = min(self._uncut, file_pages)
        os.ftruncate(self._file, self.file_pages * PAGE_BYTES)

    def _batches(self, head: Head, after: int) -> Iterator[list[tuple[bytes | str, int]]]:
        """Runs of pages, or their objects' names, with how much of the file later commits have kept."""
        batch: list[tuple[bytes | str, int]] = []
        for commit in self._archive.commits_backwards(head, after):
            if commit.position == head.position:
                self.file_pages = self._uncut = commit.file_pages
                self._written = bytearray(commit.file_pages)
            self._uncut, self._oldest = min(self._uncut, commit.file_pages), commit.previous
            for run in reversed(commit.objects) if commit.objects else [commit.inline]:
                batch.append((run, self._uncut))
                if commit.objects or len(batch) >= INLINE_RUNS_PER_BATCH:
                    yield batch
                    batch = []
        yield batch

    def _fetch(self, batch: list[tuple[bytes | str, int]]) -> tuple[list[Pages], list[int]]:
        get = self._archive.get
        runs = [get(Pages, run) if isinstance(run, str) else forms.decode(Pages, run) for run, _ in batch]
        return runs, [uncut for _, uncut in batch]

    def _write(self, run: Pages, uncut: int) -> None:
        content, written = memoryview(run.content), self._written
        for index in reversed(range(len(run.numbers))):
            page = run.numbers[index] - 1
            if page < uncut and not written[page]:
                written[page] = True
                write_at(self._file, content[index * PAGE_BYTES : (index + 1) * PAGE_BYTES], page)

    def blocks(self, copy: Manifest) -> list[range]:
        """The file's pages, cut as in that copy."""
        pages, size = range(self.file_pages), copy.block_pages
        return [pages[first : first + size] for first in pages[::size]]

    def is_unchanged(self, block: range, copy: Manifest) -> bool:
        is_as_long = block.stop == min(block.start + copy.block_pages, copy.file_pages)
        return is_as_long and block.stop <= self._uncut and 1 not in self._written[block.start : block.stop]

    def needs_copy(self, block: range) -> bool:
        return 0 in self._written[block.start : min(block.stop, self._uncut)]

    def read(self, block: range, copy: Manifest) -> bytes:
        """Its pages, with those of the copy where no commit has written."""
        if not self.needs_copy(block):
            return os.pread(self._file, len(block) * PAGE_BYTES, block.start * PAGE_BYTES)
        old = self._archive.get(Block, copy.blocks[block.start // copy.block_pages]).content
        if self.is_unchanged(block, copy):
            return old
        content = bytearray(os.pread(self._file, len(block) * PAGE_BYTES, block.start * PAGE_BYTES))
        for index, page in enumerate(block):
            if page < self._uncut and not self._written[page]:
                place = slice(index * PAGE_BYTES, (index + 1) * PAGE_BYTES)
                content[place] = old[place]
        return bytes(content)


def _is_inline(batch: list[tuple[bytes | str, int]]) -> bool:
    return all(isinstance(run, bytes) for run, _ in batch)


def write_at(file: int, content: bytes | memoryview, page: int) -> None:
    rest, offset = memoryview(content), page * PAGE_BYTES
    while rest:
        count = os.pwrite(file, rest, offset)
        rest, offset = rest[count:], offset + count


def copy_of(archive: Archive, head: Head) -> Manifest:
    return archive.get(Manifest, head.copy) if head.copy else NO_COPY


def recover(archive: Archive, head: Head, path: Path) -> Head:
    """Write the whole file. Returns the head that it has, which is later if a compaction came between."""
    while True:
        try:
            _rebuild(archive, head, path)
        except BaseException as error:
            path.unlink(missing_ok=True)
            if not isinstance(error, Damaged):
                raise
            now = archive.head()
            if now is None:
                raise Ended("the workspace has been deleted") from None
            if now.copy == head.copy:
                raise
            head = now
        else:
            return head


def _rebuild(archive: Archive, head: Head, path: Path) -> None:
    copy = copy_of(archive, head)
    with _opened(path, os.O_CREAT | os.O_TRUNC) as file:
        overlay = Overlay(archive, file)
        overlay.lay(head, copy.position, copy.stamp, copy.file_pages)

        def fill(block: range) -> None:
            write_at(file, overlay.read(block, copy), block.start)

        for _ in in_parallel(fill, filter(overlay.needs_copy, overlay.blocks(copy))):
            pass


def catch_up(archive: Archive, head: Head, path: Path, position: int, stamp: bytes) -> bool:
    """Bring a file with that position and stamp up to `head`. If that cannot be done, the file is spoiled."""
    if not head.copy_position <= position <= head.position:
        return False
    if position == head.position:
        return stamp == head.stamp
    try:
        with _opened(path, 0) as file:
            Overlay(archive, file).lay(head, position, stamp, os.fstat(file).st_size // PAGE_BYTES)
    except Damaged:
        return False
    return True


@contextlib.contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    file = os.open(path, os.O_RDWR | flags, 0o600)
    try:
        yield file
    finally:
        os.close(file)
