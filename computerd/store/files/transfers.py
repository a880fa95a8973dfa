"""Uploads and downloads that take many calls.

Each works on a detached file, known by a token. An upload gets its path only when it finishes, and a
download reads a copy that nothing else can change, unless its file is mounted. Detached files that a crash
left are swept away.
"""

from typing import NamedTuple

from computerd.store.chunks import CHUNK_BYTES
from computerd.store.files import content, descriptors, io, nodes, tree
from computerd.store.files.errors import Errno, during
from computerd.store.files.nodes import Identity, Node, Volume


class MountedFile(NamedTuple):
    """What a download reads in place of a copy, for which the workspace might have no room."""

    identity: Identity
    size: int


def _detached(volume: Volume, token: str) -> Node:
    file = nodes.find(volume, None, token)
    if file is None:
        raise Errno("EBADF")
    return file


def start_upload(volume: Volume, token: str, path: str, parents: bool = False) -> None:
    """Fails now if finishing would, so that nobody sends a gigabyte for nothing."""
    with during("open", path):
        try:
            io.open_place(volume, path, io.REPLACE)
        except Errno as error:
            if not (parents and error.code == "ENOENT"):
                raise
    content.create(volume, None, token, 0o666 & ~io.UMASK, b"")


def extend_upload(volume: Volume, token: str, path: str, data: bytes) -> None:
    with during("write", path):
        content.append(volume, _detached(volume, token), data)


def finish_upload(volume: Volume, token: str, path: str, parents: bool = False, mode: int = -1) -> None:
    """With a negative `mode`, the upload keeps the permissions of the file that it replaces."""
    if parents:
        tree.make_parents(volume, path)
    with during("open", path):
        file, place = _detached(volume, token), io.open_place(volume, path, io.REPLACE)
        if place.node is not None:
            mode = place.node.mode if mode < 0 else mode
            tree.delete(volume, place.node)
        tree.move(volume, file, place.directory, place.name)
        nodes.set_times(volume, file, volume.now_ms, volume.now_ms)
        if mode >= 0:
            nodes.set_permissions(volume, file, mode)


def start_download(volume: Volume, token: str, path: str) -> MountedFile | None:
    file = io.readable(volume, path)
    if file.is_mounted:
        with during("open", path):
            return MountedFile(descriptors.identity_of(volume, file), file.size)
    content.copy(volume, file, None, token)
    return None


def read_download(
    volume: Volume, token: str, path: str, offset: int, size: int, mounted: MountedFile | None = None
) -> bytes:
    """`offset` and `size` are whole chunks."""
    with during("read", path):
        if mounted:
            file = descriptors.find(volume, mounted.identity)._replace(size=mounted.size)
        else:
            file = _detached(volume, token)
        return content.read(volume, file, offset // CHUNK_BYTES, (offset + size) // CHUNK_BYTES)


def discard(volume: Volume, token: str) -> None:
    content.delete(volume, "directory IS NULL AND name = ?", token)
