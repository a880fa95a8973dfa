"""One of a command's two outputs. A long one keeps its head and tail, and the whole goes to a file."""

import io
import os
import stat
import time
from pathlib import Path

from computerd.calls.container.checkout import Entry
from computerd.calls.container.request import OnOutput
from computerd.calls.container.scan import Change
from computerd.readiness import is_readable, readable

MAX_TEXT_BYTES = 1 << 20
END_BYTES = 32 << 10  # of the head, and of the tail
QUOTED_BYTES = 2000  # in an error
READ_BYTES = 1 << 16
FOLDER = "/tmp/computerd-output/"  # in the workspace


class Output:
    def __init__(self, name: str, spool: Path, most_in_memory: int) -> None:
        self.name = name
        self.path = FOLDER + spool.name
        self.size = 0
        self._end = b""
        self._spool = spool
        self._most = most_in_memory
        self._held = bytearray()
        self._file: io.BufferedRandom | None = None

    async def read_from(self, pipe: int, on_output: OnOutput | None, limit: int) -> bool:
        """False if it stopped because there was more than `limit`."""
        while self.size <= limit:
            await readable(pipe)
            if not (data := os.read(pipe, READ_BYTES)):
                return True
            self.add(data)
            if on_output:
                await on_output(self.name, data)
        return False

    def read_rest(self, pipe: int) -> None:
        """Once nothing more can be written to it."""
        while is_readable(pipe) and (data := os.read(pipe, READ_BYTES)):
            self.add(data)

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self._end = (self._end + data[-QUOTED_BYTES:])[-QUOTED_BYTES:]
        if self.size <= self._most:
            self._held += data
            return
        if self._file is None:
            self._file = self._spool.open("w+b")
            self._file.write(self._held)
        self._file.write(data)

    def as_change(self) -> list[Change]:
        """The file that has the whole of a long one."""
        if self._file is None:
            return []
        self._file.flush()
        entry = Entry(stat.S_IFREG | 0o644, self.size, time.time_ns())
        return [Change(FOLDER, self._spool.name, None, entry, source=self._spool)]

    @property
    def ends_a_line(self) -> bool:
        return self._end[-1:] in (b"", b"\n")

    def end(self) -> str:
        return self._end.decode(errors="replace")

    def whole(self) -> bytes | None:
        return None if self._file else bytes(self._held)

    def text(self) -> str:
        if self._file is None:
            return self._held.decode(errors="replace")
        end = min(END_BYTES, self._most // 2)
        head, tail = (os.pread(self._file.fileno(), end, at) for at in (0, self.size - end))
        gap = f"\n[… {self.size - 2 * end} bytes are left out. The whole is in {self.path}]\n"
        return gap.join(part.decode(errors="replace") for part in (head, tail))

    def beyond_text(self) -> dict[str, str | bytes]:
        """Where `text` is shortened or is not the exact bytes, the field that leads to those."""
        if self._file:
            return {f"{self.name}File": self.path}
        return {} if self.text().encode() == self._held else {f"{self.name}Bytes": bytes(self._held)}

    def close(self) -> None:
        if self._file:
            self._spool.unlink()
            self._file.raw.close()  # what is still in its buffer may not fit on the disk
