"""Reads the pages that a connection has committed out of SQLite's log: see sqlite.org/walformat.html."""

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from computerd.errors import ComputerdError
from computerd.store.format import PAGE_BYTES

LOG_HEADER_BYTES = 32
_FRAME_HEADER = struct.Struct(">II16x")  # its page, and the size of the file if it ends a commit
FRAME_BYTES = _FRAME_HEADER.size + PAGE_BYTES
_INDEX_HEADER = struct.Struct("=8xI4xII8x8s56xI")
Run = tuple[list[int], bytes]  # the numbers of some pages, and their content


class Mark(NamedTuple):
    """How far the log goes."""

    commits: int = 0  # since the file was opened, modulo 2**32
    frames: int = 0
    file_pages: int = 0
    salt: bytes = b""  # it changes when the log starts over
    folded: int = 0  # the frames that a checkpoint has copied to the file


class LogReader:
    """For a file that had no log when it was opened. Use it between the connection's transactions.

    Close it after the connection: closing any descriptor of the index drops SQLite's locks on it.
    """

    def __init__(self, path: Path) -> None:
        self._log_path = Path(f"{path}-wal")
        self._taken = Mark()
        self._index = os.open(f"{path}-shm", os.O_RDONLY)
        try:
            self._log = os.open(self._log_path, os.O_RDONLY)
        except OSError:
            os.close(self._index)
            raise

    def news(self) -> Mark | None:
        """The log's end, if there are commits that have not been taken."""
        end = self._end()
        return None if end.commits == self._taken.commits else end

    def frames_until(self, end: Mark) -> range:
        return range(self._taken.frames if end.salt == self._taken.salt else 0, end.frames)

    def read(self, end: Mark, most_pages: int) -> Iterator[Run]:
        """The pages that have not been taken, in order. Raises if the log has lost any."""
        frames, commits = self.frames_until(end), self._taken.commits
        for first in frames[::most_pages]:
            size = min(most_pages, frames.stop - first) * FRAME_BYTES
            data = memoryview(os.pread(self._log, size, LOG_HEADER_BYTES + first * FRAME_BYTES))
            if len(data) < size:
                raise _lost()
            numbers, pages = [], []
            for at in range(0, size, FRAME_BYTES):
                number, file_pages = _FRAME_HEADER.unpack_from(data, at)
                commits += bool(file_pages)
                numbers.append(number)
                pages.append(data[at + _FRAME_HEADER.size : at + FRAME_BYTES])
            yield numbers, b"".join(pages)
        if commits % 2**32 != end.commits:
            raise _lost()

    def take(self, end: Mark) -> None:
        self._taken = end

    def drop_untaken(self) -> bool:
        """Once the connection is closed, cut what was not taken off the log. False if it is too late."""
        end = self._end()
        if not self._log_path.exists():  # closing has folded it into the file
            return end.commits == self._taken.commits
        kept = self.frames_until(end).start
        os.truncate(self._log_path, LOG_HEADER_BYTES + kept * FRAME_BYTES if kept else 0)
        return end.folded <= kept

    def close(self) -> None:
        os.close(self._index)
        os.close(self._log)

    def _end(self) -> Mark:
        return Mark(*_INDEX_HEADER.unpack(os.pread(self._index, _INDEX_HEADER.size, 0)))


def _lost() -> ComputerdError:
    return ComputerdError("storage", "SQLite's log has lost a commit before it was shipped")
