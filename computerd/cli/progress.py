"""One line on standard error that follows a long copy. Short copies, and pipes, get none."""

import sys
import time
from typing import BinaryIO, Self, cast

QUIET_SECONDS = 0.5
REDRAW_SECONDS = 0.1
ERASE_LINE = "\r\x1b[K"


class Progress:
    def __init__(self) -> None:
        self.total_bytes = 0  # 0 if unknown
        self._bytes = 0
        self._on_terminal = sys.stderr.isatty()
        self._next_draw = time.monotonic() + QUIET_SECONDS
        self._drawn = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._on_terminal = False
        if self._drawn:
            print(ERASE_LINE, end="", file=sys.stderr, flush=True)

    def add(self, size: int) -> None:
        self._bytes += size
        if self._on_terminal and time.monotonic() >= self._next_draw:
            self._next_draw, self._drawn = time.monotonic() + REDRAW_SECONDS, True
            total = self.total_bytes
            share = f" of {total / 1e6:,.1f} MB ({min(self._bytes / total, 1):.0%})" if total else " MB"
            print(f"{ERASE_LINE}copied {self._bytes / 1e6:,.1f}{share}", end="", file=sys.stderr, flush=True)

    def counting(self, file: BinaryIO) -> BinaryIO:
        return cast(BinaryIO, _Counting(file, self))


class _Counting:
    def __init__(self, file: BinaryIO, progress: Progress) -> None:
        self._file = file
        self._progress = progress

    def read(self, size: int) -> bytes:
        data = self._file.read(size)
        self._progress.add(len(data))
        return data

    def write(self, data: bytes) -> None:
        self._file.write(data)
        self._progress.add(len(data))
