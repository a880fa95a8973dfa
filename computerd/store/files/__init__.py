"""The filesystem in a workspace's file. This module is what other parts need in order to read it.

Paths are absolute, or relative to /workspace.
"""

import sqlite3

from blake3 import blake3

from computerd.protocol import records
from computerd.store.files import content, io, paths
from computerd.store.files.errors import during
from computerd.store.files.nodes import Volume


def resolve(db: sqlite3.Connection, path: str) -> tuple[str, str] | None:
    """The real path and its kind, "file" or "directory"; None if the path leads nowhere."""
    with during("realpath", path):
        node = paths.probe(Volume(db), records.well_formed(path))
    return None if node is None else (node.path, node.kind)


def read_file(db: sqlite3.Connection, path: str, max_bytes: int) -> bytes:
    """Raises a GuestError as `fs.readFile` would, also for a file larger than `max_bytes`."""
    return io.read_file(Volume(db), records.well_formed(path), max_bytes)


def version(db: sqlite3.Connection, path: str) -> str:
    """Equal for files of equal content, and found without reading that."""
    volume = Volume(db)
    with during("open", path):
        return blake3(content.reference(volume, paths.lookup(volume, records.well_formed(path)))).hexdigest()
