"""A heap outside its region: in a file, or copied within the process.

A file holds the region's pages, then the guest's state, then a footer with a checksum. The checksum starts
from a seal, which the daemon derives from the log. So an image of another log fails like a damaged one.
"""

import gc
import mmap
import os
import socket
import struct
from collections.abc import Iterable
from pathlib import Path

import xxhash

from computerd.isolate.guest import Guest
from computerd.isolate.holes import Span
from computerd.isolate.placement import ENGINE_FILE
from computerd.isolate.region import PAGE
from computerd.protocol import control, records

FOOTER = struct.Struct("<Q16s")  # the length of the Contents, and the checksum of all before the footer
PIECE_BYTES = 1 << 20
# These decide what an image holds and means. A release that changes none of them keeps its images.
_DEFINING_FILES = (
    "engine.py",
    "guest.py",
    "holes.py",
    "image.py",
    "libraries.py",
    "module_realm.py",
    "module_table.py",
    "region.py",
    "timers.py",
)


class Contents(records.Record):
    extents: list[Span]
    state: bytes
    clock_skew: float


def keys(guest: Guest, runtime_digests: Iterable[str], math: str) -> list[bytes]:
    """For each runtime, a digest of all that must be the same in a process that maps one of its images."""
    digest = xxhash.xxh3_128(records.encode([PAGE, guest.region.base, guest.engine.addresses(), math]))
    for file in Path(ENGINE_FILE), *(Path(__file__).with_name(name) for name in _DEFINING_FILES):
        digest.update(file.read_bytes())
    return [xxhash.xxh3_128_digest(digest.digest() + each.encode()) for each in runtime_digests]


def send(guest: Guest, seal: bytes, sink: socket.socket) -> None:
    gc.collect()  # a handle among Python's garbage would keep its object for ever
    guest.region.tidy()
    contents = Contents(guest.region.extents(), guest.state(), guest.engine.clock_skew())
    checksum = xxhash.xxh3_128(seal)
    encoded = records.encode(contents)
    parts = [*(guest.region.view(*extent) for extent in contents.extents), memoryview(encoded)]
    sink.sendall(control.NUMBER.pack(sum(map(len, parts)) + FOOTER.size))
    for part in parts:
        for at in range(0, len(part), PIECE_BYTES):
            checksum.update(piece := part[at : at + PIECE_BYTES])
            sink.sendall(piece)
    sink.sendall(FOOTER.pack(len(encoded), checksum.digest()))


def load(guest: Guest, seal: bytes, descriptor: int) -> bool:
    """Replace the heap, unless the file is not whole or has another seal."""
    size = os.fstat(descriptor).st_size - FOOTER.size
    if size <= 0:
        return False
    length, expected = FOOTER.unpack(os.pread(descriptor, FOOTER.size, size))
    checksum = xxhash.xxh3_128(seal)
    with mmap.mmap(descriptor, size, prot=mmap.PROT_READ) as whole:
        checksum.update(whole)
        if checksum.digest() != expected or length > size:
            return False
        try:
            contents = records.decode(whole[size - length :], type=Contents)
        except records.Malformed:
            return False

    def fill() -> None:
        offset = 0
        for extent in contents.extents:
            guest.region.map_file(*extent, descriptor, offset)
            offset += extent[0]

    guest.restore(contents.state, fill)
    guest.timers.forget_machine()
    guest.engine.keep_time(contents.clock_skew)
    return True


class MappedFile:
    """Pages of the heap that have not been written to are the file's own, and change if someone edits it."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._modified = os.fstat(descriptor).st_mtime_ns

    @property
    def has_changed(self) -> bool:
        return os.fstat(self.descriptor).st_mtime_ns != self._modified


class Copy:
    """The heap as it once was, in this process's own memory."""

    def __init__(self, guest: Guest) -> None:
        self._guest = guest
        self._content = bytearray()
        self._state = b""

    def take(self) -> "Copy":
        region = self._guest.region
        self._state = self._guest.state()
        if (missing := region.size - len(self._content)) > 0:
            self._content += bytes(missing)
        self._size = region.size
        memoryview(self._content)[: self._size] = region.view(self._size, region.base)
        return self

    def put_back(self) -> None:
        region = self._guest.region

        def fill() -> None:
            region.view(self._size, region.base)[:] = memoryview(self._content)[: self._size]

        self._guest.restore(self._state, fill)
