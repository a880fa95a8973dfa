"""Uploads and downloads that take many calls.

Each works on a detached file, known by a token. An upload gets its path only when it finishes, and a
download reads a copy that nothing else can change. Detached files that a crash left are swept away.
"""

import secrets
import sqlite3
import stat

from computerd.store.chunks import CHUNK_BYTES
from computerd.store.files import content, io, nodes, tree
from computerd.store.files.errors import Errno, during
from computerd.store.files.nodes import Node, Volume


def _detached(volume: Volume, token: str) -> Node:
    file = nodes.find(volume, None, token)
    if file is None:
        raise Errno("EBADF")
    return file


def _new(volume: Volume) -> Node:
    return content.create(volume, None, secrets.token_hex(16), 0o666 & ~io.UMASK, b"")


def start_upload(volume: Volume, path: str) -> str:
    """Fails now if finishing would, so that nobody sends a gigabyte for nothing."""
    with during("open", path):
        io.open_place(volume, path, io.REPLACE)
    return _new(volume).name


def extend_upload(volume: Volume, token: str, path: str, data: bytes) -> None:
    with during("write", path):
        content.append(volume, _detached(volume, token), data)


def finish_upload(volume: Volume, token: str, path: str, permissions: int | None) -> None:
    """With no permissions given, a file that is replaced passes on its own."""
    with during("open", path):
        file, place = _detached(volume, token), io.open_place(volume, path, io.REPLACE)
        if place.node is not None:
            permissions = stat.S_IMODE(place.node.mode) if permissions is None else permissions
            tree.delete(volume, place.node)
        tree.move(volume, file, place.directory, place.name)
        nodes.set_times(volume, file, volume.now_ms, volume.now_ms)
        if permissions is not None:
            nodes.set_permissions(volume, file, permissions)


def start_download(volume: Volume, file: Node) -> str:
    return content.copy(volume, file, _new(volume)).name


def read_download(volume: Volume, token: str, path: str, offset: int, size: int) -> bytes:
    """`offset` and `size` are whole chunks."""
    with during("read", path):
        file = _detached(volume, token)
    return content.read(volume, file, offset // CHUNK_BYTES, (offset + size) // CHUNK_BYTES)


def discard(db: sqlite3.Connection, token: str) -> None:
    content.delete(Volume(db), "directory IS NULL AND name = ?", token)


def sweep(db: sqlite3.Connection) -> None:
    """Run on opening a workspace, when no transfer can be under way. Writes only if there is one left."""
    if db.execute("SELECT 1 FROM nodes WHERE directory IS NULL LIMIT 1").fetchone():
        content.delete(Volume(db), "directory IS NULL")
