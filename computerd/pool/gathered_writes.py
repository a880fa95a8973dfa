"""The daemon's copy of the small writes that a guest is gathering: see isolate/js/lib/fs/gathering.js.

Each of them has already returned to the cell. So if the isolate dies before it makes them, the daemon does.
"""

from typing import Any

from computerd.protocol import records, values

MAX_BYTES = 64 << 20  # a guest gathers about 256 KiB, but each byte could be for another file's path
_FILE_BYTES = 64  # what a file counts for at least


class GatheredWrites:
    def __init__(self) -> None:
        self._first_seq = self._size = 0
        self._arguments: dict[int, list[Any]] = {}  # of each file's `fs.write`, by its place in the order

    def add(self, frame: bytearray) -> None:
        """Raises ValueError for a frame that an honest isolate would not send."""
        piece = records.decode_piece(frame)
        if piece.first_seq != self._first_seq:  # it has made calls since, and these writes came first
            self._first_seq, self._size, self._arguments = piece.first_seq, 0, {}
        if piece.destination:
            match values.unpack(piece.destination):
                case [str(path), start, file]:
                    self._arguments[piece.index] = [path, bytearray(), start, file]
                    self._size += len(piece.destination) + _FILE_BYTES
        self._size += len(piece.data)
        if piece.index not in self._arguments or self._size > MAX_BYTES:
            raise ValueError("the gathered writes make no sense")
        self._arguments[piece.index][1] += piece.data

    def calls(self) -> list[records.Call]:
        """As the guest would have made them, or has."""
        return [
            records.Call(self._first_seq + index, "fs.write", values.pack(arguments))
            for index, arguments in self._arguments.items()
        ]
