"""Content stored once by hash, for files and the effect log alike.

Content is cut every CHUNK_BYTES from its start, so equal content always makes equal chunks. A
reference is the BLAKE3 hashes of its chunks, joined. A chunk lives while it has a holder.
"""

import sqlite3
from collections import Counter

from blake3 import blake3

CHUNK_BYTES = 64 * 1024
HASH_BYTES = 32
# OR FAIL, because SQLite would otherwise journal each such statement so that it could undo it alone. Within a
# savepoint, that takes time in proportion to all that was written before. Any failure undoes all work anyway.
_HOLD = "UPDATE OR FAIL chunks SET holders = holders + ?1, logged = logged + ?1 * ?2 WHERE hash = ?3"


class MissingChunk(sqlite3.DatabaseError):
    """A reference names a chunk that is not stored: the workspace's file is damaged."""

    def __init__(self, digest: bytes) -> None:
        super().__init__(f"the stored chunk {digest.hex()} is missing")


class Content(bytes):
    """Bytes that know their reference, so that retaining them hashes nothing."""

    ref: bytes


class Held(bytes):
    """A reference that stands in for its content, which something holds for as long as this is used."""


def hashes(ref: bytes) -> list[bytes]:
    return [ref[at : at + HASH_BYTES] for at in range(0, len(ref), HASH_BYTES)]


def _pieces(data: bytes | memoryview) -> list[memoryview]:
    view = memoryview(data)
    return [view[at : at + CHUNK_BYTES] for at in range(0, len(view), CHUNK_BYTES)]


def reference(data: bytes | memoryview) -> bytes:
    if isinstance(data, Content):
        return data.ref
    return b"".join([blake3(piece).digest() for piece in _pieces(data)])


def retain(
    db: sqlite3.Connection, data: bytes | memoryview, ref: bytes = b"", *, logged: bool = False
) -> bytes:
    """Store whatever chunks of `data` are new, hold them all, and return the reference, which may be given.

    A holder that is `logged` is a cell or a tick.
    """
    ref = ref or reference(data)
    for digest, piece in zip(hashes(ref), _pieces(data), strict=True):
        if not db.execute(_HOLD, (1, logged, digest)).rowcount:
            body = db.execute("INSERT INTO chunk_bodies (data) VALUES (?)", (piece,)).lastrowid
            db.execute("INSERT INTO chunks VALUES (?, 1, ?, ?)", (digest, body, logged))
    return ref


def unlogged(db: sqlite3.Connection, data: bytes | memoryview, ref: bytes) -> dict[bytes, int]:
    """The size of each chunk of `data` that no cell or tick holds, by its hash."""
    query = "SELECT 1 FROM chunks WHERE hash = ? AND logged"
    pieces = zip(hashes(ref), _pieces(data), strict=True)
    return {digest: len(piece) for digest, piece in pieces if not db.execute(query, (digest,)).fetchone()}


def bytes_held_only_by(db: sqlite3.Connection, ref: bytes) -> int:
    """The size of the chunks that have no holders but their uses in `ref`."""
    query = "SELECT length(data) FROM chunks JOIN chunk_bodies ON id = body WHERE hash = ? AND holders <= ?"
    return sum(size for uses in Counter(hashes(ref)).items() for (size,) in db.execute(query, uses))


def read(db: sqlite3.Connection, ref: bytes) -> bytes:
    return b"".join([_body(db, digest) for digest in hashes(ref)])


def _body(db: sqlite3.Connection, digest: bytes) -> bytes:
    query = "SELECT data FROM chunks JOIN chunk_bodies ON id = body WHERE hash = ?"
    row: tuple[bytes] | None = db.execute(query, (digest,)).fetchone()
    if row is None:
        raise MissingChunk(digest)
    return row[0]


def share(db: sqlite3.Connection, ref: bytes, holders: int = 1, *, logged: bool = False) -> None:
    """Add holders to content that already has one."""
    for digest, uses in Counter(hashes(ref)).items():
        if not db.execute(_HOLD, (uses * holders, logged, digest)).rowcount:
            raise MissingChunk(digest)


def release(db: sqlite3.Connection, ref: bytes, *, logged: bool = False) -> None:
    """Drop one holder. The schema's trigger deletes each chunk that is left with none."""
    changes = [(-uses, logged, digest) for digest, uses in Counter(hashes(ref)).items()]
    if changes:
        db.executemany(_HOLD, changes)
