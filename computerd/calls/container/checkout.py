"""A copy of a workspace's files on disk, on which commands run, and a manifest of what it holds.

The copy is a cache, which the daemon touches only while no command runs. A command may leave symbolic links
in it that point at the host's files, so the daemon never follows one.
"""

import contextlib
import ctypes
import errno
import os
import stat
import struct
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from computerd.calls.container.watch import DiskWatch, StoreWatch

BLOCK_BYTES = 4096
PIECE_BYTES = 4 << 20  # of a file, in memory at once: a whole number of chunks
_COARSE_CLOCK = 5  # which gives files their times
_TICK_NS = time.clock_getres(_COARSE_CLOCK) * 1e9
_FILE = os.O_RDONLY | os.O_NOFOLLOW
_DIRECTORY = _FILE | os.O_DIRECTORY
_OPENAT2, _NO_LINKS, _BENEATH = 437, 0x4, 0x8
_HOW = struct.pack("3Q", _DIRECTORY | os.O_CLOEXEC, 0, _NO_LINKS | _BENEATH)
_syscall = ctypes.CDLL(None).syscall


class Entry(msgspec.Struct, gc=False):
    """What a name on disk was when it was last seen."""

    mode: int
    size: int = 0
    modified_ns: int = 0
    changed_ns: int = 0
    inode: int = 0
    content: bytes = b""  # a file's reference, or a link's target
    stored: tuple[int, float] | None = None  # the id and last change of the stored node that it equals

    @classmethod
    def of(cls, found: os.stat_result) -> "Entry":
        if stat.S_ISDIR(found.st_mode):
            return cls(found.st_mode)
        return cls(found.st_mode, found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino)

    @property
    def kind(self) -> int:
        return stat.S_IFMT(self.mode)

    @property
    def is_directory(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def disk_bytes(self) -> int:
        return (self.size // BLOCK_BYTES + 1) * BLOCK_BYTES


class Checkout:
    """A directory is known by its *prefix*: its path in the workspace, with a slash at the end."""

    def __init__(self, path: Path, owner: tuple[int, int], fixed: dict[str, str | None]) -> None:
        self.path = path
        self.owner = owner
        self.fixed = fixed  # see Layout
        self.entries: dict[str, dict[str, Entry]] = {}  # by prefix and name. Empty until it is on disk
        self.is_spoiled = False  # the manifest may be wrong
        self.count = self.disk_bytes = 0
        self._began_ns = 0  # when the latest command began
        # Directories whose mode shuts out their owner. On disk they have that mode only while a command runs.
        self.shut: set[str] = set()
        self.store_watch = StoreWatch()
        self.disk_watch = DiskWatch()

    @contextlib.contextmanager
    def directory(self, prefix: str) -> Iterator[int]:
        descriptor = os.open(self.path, _DIRECTORY)
        try:
            if prefix != "/":
                top, descriptor = descriptor, _open_below(descriptor, prefix[1:-1])
                os.close(top)
            yield descriptor
        finally:
            os.close(descriptor)

    def begin_command(self) -> None:
        self._began_ns = time.clock_gettime_ns(_COARSE_CLOCK)

    def is_untouched(self, entry: Entry, changed_ns: int, inode: int) -> bool:
        """If a file changed in the very tick in which the command began, a second change keeps its time."""
        is_recent = 0 <= entry.changed_ns - self._began_ns <= _TICK_NS
        return (entry.changed_ns, entry.inode) == (changed_ns, inode) and not is_recent

    def note(self, prefix: str, name: str, entry: Entry | None) -> None:
        """Record that the name is now `entry`, or is gone. A directory must be emptied before it goes."""
        listing, below = self.entries[prefix], f"{prefix}{name}/"
        if old := listing.pop(name, None):
            self.count -= 1
            self.disk_bytes -= old.disk_bytes
            if old.is_directory:
                self.shut.discard(below)
                if not (entry and entry.is_directory):
                    del self.entries[below]
        if entry:
            listing[name] = entry
            self.count += 1
            self.disk_bytes += entry.disk_bytes
            if entry.is_directory:
                self.entries.setdefault(below, {})
                if ~entry.mode & stat.S_IRWXU:
                    self.shut.add(below)

    def deepest_first(self, prefix: str, name: str) -> list[tuple[str, list[str]]]:
        """The names of an entry and of all that is below it, by directory."""
        levels = [(prefix, [name])]
        for above, names in levels:
            below = (f"{above}{each}/" for each in names if self.entries[above][each].is_directory)
            levels += [(each, list(self.entries[each])) for each in below]
        return levels[::-1]


def _open_below(top: int, path: str) -> int:
    """In one step if the kernel can. Name by name, a deep tree costs the square of its depth."""
    descriptor: int = _syscall(_OPENAT2, top, os.fsencode(path), _HOW, ctypes.c_size_t(len(_HOW)))
    if descriptor >= 0:
        return descriptor
    descriptor = os.dup(top)
    for name in path.split("/"):
        above = descriptor
        try:
            descriptor = os.open(name, _DIRECTORY, dir_fd=above)
        finally:
            os.close(above)
    return descriptor


def split(path: str) -> tuple[str, str]:
    """A path's prefix and name."""
    above, _, name = path.rpartition("/")
    return f"{above}/", name


def pieces(name: str | Path, directory: int | None) -> Iterator[bytes]:
    try:
        file = os.open(name, _FILE, dir_fd=directory)
    except PermissionError:  # a command may leave a file that its owner cannot read
        mode = stat.S_IMODE(os.lstat(name, dir_fd=directory).st_mode)
        os.chmod(name, stat.S_IRUSR, dir_fd=directory)
        file = os.open(name, _FILE, dir_fd=directory)
        os.fchmod(file, mode)
    try:
        left = os.fstat(file).st_size
        while size := min(left, PIECE_BYTES):
            if len(piece := os.read(file, size)) < size:
                raise OSError(errno.EIO, "a file could not be read whole")
            left -= size
            yield piece
    finally:
        os.close(file)
