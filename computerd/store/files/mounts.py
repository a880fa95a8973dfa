"""Host folders, shown as nodes that have no row.

`nodes` and `content` ask here, so paths, links and every operation work as they do on stored files.
A mount hides what is stored at its place. A directory that leads to a mount point is *implied* until
something is stored in it.
"""

import contextlib
import functools
import os
import stat
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from hashlib import blake2b
from typing import Any, TypeVar

from computerd.store import chunks
from computerd.store.files import nodes
from computerd.store.files.errors import Errno
from computerd.store.files.host import HostFile, HostFolders
from computerd.store.files.nodes import DIRECTORY_SIZE, FIRST_MOUNTED_ID, Identity, Node, Volume
from computerd.store.hurried import leave_loop

T = TypeVar("T")
MAX_WHOLE_BYTES = 128 << 20  # no answer may be larger
MAX_KNOWN_REFERENCES = 50_000
SETTLED_SECONDS = 2  # until then, a second write may leave a file's times as they are

Signature = tuple[int, ...]
_references: dict[Signature, bytes] = {}  # of the files that were imported, for all workspaces
_references_lock = threading.Lock()


@functools.lru_cache(maxsize=2)
def _ways(points: tuple[str, ...]) -> dict[str, set[str]]:
    """For each directory above a mount point: the names in it that lead to one."""
    ways: dict[str, set[str]] = {}
    for point in points:
        directory = "/"
        for name in point[1:].split("/"):
            ways.setdefault(directory, set()).add(name)
            directory += name + "/"
    return ways


def _node(directory: str, name: str, mode: int, size: int, times: tuple[float, ...], target: str) -> Node:
    number = int.from_bytes(blake2b(f"{directory}{name}".encode(), digest_size=6).digest())
    return Node._make((FIRST_MOUNTED_ID + number, directory, name, mode, size, *times, b"", target))


def _signature(status: os.stat_result) -> Signature:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Mounts:
    """The mounts as one call sees them. `folders` maps mount points, which do not nest, to host paths."""

    def __init__(self, volume: Volume, folders: Mapping[str, str]) -> None:
        self._db = volume.db
        self._folders = folders
        self._ways = _ways(tuple(folders))
        self._host = HostFolders()
        self._found: dict[str, Node | None] = {}
        self._references_given: dict[str, bytes] = {}

    def close(self) -> None:
        self._host.close()

    def point_above(self, directory: str) -> str | None:
        """The mount that the children of this directory are in."""
        for point in self._folders:
            if directory.startswith(point) and directory[len(point)] == "/":
                return point
        return None

    def leads_to_point(self, directory: str, name: str) -> bool:
        """Whether this place is a mount point, or a directory above one."""
        return name in self._ways.get(directory, ())

    def covers(self, directory: str, name: str) -> bool:
        """Whether the mounts, and not the stored rows alone, decide what is at this place."""
        return self.leads_to_point(directory, name) or self.point_above(directory) is not None

    def is_read_only(self, directory: str, name: str) -> bool:
        return directory + name in self._folders or self.point_above(directory) is not None

    def find(self, volume: Volume, directory: str, name: str) -> Node | None:
        """The node at a place that the mounts cover."""
        if self.is_read_only(directory, name):
            path = directory + name
            if path not in self._found:
                self._found[path] = self._look(directory, name)
            return self._found[path]
        stored = nodes.find_stored(volume, directory, name)
        if stored is not None and stored.is_directory:
            return stored
        return _node(directory, name, stat.S_IFDIR | 0o755, DIRECTORY_SIZE, (0, 0, 0, 0), "")

    def names(self, volume: Volume, directory: str) -> list[tuple[str, bool]]:
        """The covered names in a directory, sorted, each with whether it may have children."""
        if self.point_above(directory) is None:
            return [(name, True) for name in sorted(self._ways.get(directory, ()))]
        names = []
        for entry in self._host.names(self._on_host(directory)):
            volume.work()
            names.append(entry)
        return sorted(names)

    def _on_host(self, path: str) -> str:
        leave_loop(self._db)
        point = self.point_above(path + "/")
        assert point is not None
        return self._folders[point] + path[len(point) :]

    def _look(self, directory: str, name: str) -> Node | None:
        found = self._host.look(*nodes.key_of(self._on_host(directory + name) + "/"))
        if found is None:
            return None
        status, target = found
        is_directory = stat.S_ISDIR(status.st_mode)
        if directory + name in self._folders and not is_directory:
            return None
        modified = status.st_mtime_ns / 1e6
        times = modified, modified, status.st_ctime_ns / 1e6, modified
        size = DIRECTORY_SIZE if is_directory else status.st_size
        return _node(directory, name, status.st_mode, size, times, target)

    @contextlib.contextmanager
    def opened(self, file: Node) -> Iterator[HostFile]:
        with self._host.opened(self._on_host(file.directory), file.name) as opened:
            if file.tail and file.tail != opened.identity().encode():
                raise Errno("ESTALE")
            yield opened

    def identity(self, node: Node) -> Identity:
        """What a descriptor keeps. A mounted node has no row, so this names its path and the host's inode."""
        if node.is_directory:
            return node.id, node.path
        with self.opened(node) as opened:
            return node.id, opened.identity() + node.path

    def identified(self, volume: Volume, identity: str) -> Node:
        """The node that a descriptor names. Its `tail` carries the inode, which `opened` checks."""
        on_host, slash, rest = identity.partition("/")
        place = nodes.key_of(f"{slash}{rest}/")
        node = self.find(volume, *place) if self.covers(*place) else None
        if node is None or node.is_link or self.identity(node)[1] != identity:
            raise Errno("ESTALE")
        return node._replace(tail=on_host.encode())

    def read_range(self, file: Node, start: int, end: int) -> bytes:
        with self.opened(file) as opened:
            return opened.read(start, end - start)

    def read(self, file: Node) -> bytes:
        """All that the file holds now, which may be more than when it was found."""
        with self.opened(file) as opened:
            if opened.status.st_size > MAX_WHOLE_BYTES:
                raise Errno("EFBIG")
            data = opened.read(0, opened.status.st_size)
        given = self._references_given.get(file.path)
        if given is not None and given != chunks.reference(data):
            raise Errno("ESTALE")  # else the caller would cache the new content under the old reference
        return data

    def reference(self, file: Node) -> bytes:
        """The reference of the file's content. Imports ask often, so an unchanged file is not read again."""
        if file.path not in self._references_given:
            found = self._host.look(self._on_host(file.directory), file.name)
            known = found and _references.get(_signature(found[0]))
            self._references_given[file.path] = known or self._measure(file)
        return self._references_given[file.path]

    def _measure(self, file: Node) -> bytes:
        with self.opened(file) as opened:
            status = opened.status
            if status.st_size > MAX_WHOLE_BYTES:  # it can be resolved, but never loaded
                return repr(_signature(status)).encode()
            is_settled = time.time() - status.st_ctime > SETTLED_SECONDS
            ref = chunks.reference(opened.read(0, status.st_size))
        if is_settled:
            with _references_lock:
                if len(_references) >= MAX_KNOWN_REFERENCES:
                    _references.clear()
                _references[_signature(status)] = ref
        return ref


def run(volume: Volume, folders: Mapping[str, str], work: Callable[..., T], *args: Any) -> T:
    """Calls `work` on the volume, with these mounts laid over it."""
    if not folders:
        return work(volume, *args)
    volume.mounts = mounts = Mounts(volume, folders)
    try:
        return work(volume, *args)
    finally:
        mounts.close()
