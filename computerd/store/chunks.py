"""Content stored once by hash, for files and the effect log alike.

Content is cut every CHUNK_BYTES from its start, so equal content always makes equal chunks. A
reference is the BLAKE3 hashes of its chunks, joined. A chunk lives while it has a holder.
"""

import sqlite3
from collections import Counter

from blake3 import blake3

CHUNK_BYTES = 64 * 1024
HASH_BYTES = 32


class MissingChunk(sqlite3.DatabaseError):
    """A reference names a chunk that is not stored: the workspace's file is damaged."""

    def __init__(self, digest: bytes) -> None:
        super().__init__(f"the stored chunk {digest.hex()} is missing")


class Content(bytes):
    """Bytes that know their reference, so that retaining them hashes nothing."""

    ref: bytes


def hashes(ref: bytes) -> list[bytes]:
    return [ref[at : at + HASH_BYTES] for at in range(0, len(ref), HASH_BYTES)]


def retain(db: sqlite3.Connection, data: bytes | memoryview) -> bytes:
    """Store whatever chunks of `data` are new, hold them all, and return the reference."""
    view = memoryview(data)
    pieces = [view[at : at + CHUNK_BYTES] for at in range(0, len(view), CHUNK_BYTES)]
    digests = hashes(data.ref) if isinstance(data, Content) else [blake3(piece).digest() for piece in pieces]
    for digest, piece in zip(digests, pieces, strict=True):
        if not db.execute("UPDATE chunks SET holders = holders + 1 WHERE hash = ?", (digest,)).rowcount:
            body = db.execute("INSERT INTO chunk_bodies (data) VALUES (?)", (piece,)).lastrowid
            db.execute("INSERT INTO chunks (hash, holders, body) VALUES (?, 1, ?)", (digest, body))
    return b"".join(digests)


def read(db: sqlite3.Connection, ref: bytes) -> bytes:
    return b"".join([_body(db, digest) for digest in hashes(ref)])


def _body(db: sqlite3.Connection, digest: bytes) -> bytes:
    query = "SELECT data FROM chunks JOIN chunk_bodies ON id = body WHERE hash = ?"
    row: tuple[bytes] | None = db.execute(query, (digest,)).fetchone()
    if row is None:
        raise MissingChunk(digest)
    return row[0]


def share(db: sqlite3.Connection, ref: bytes, holders: int = 1) -> None:
    """Add holders to content that already has one."""
    for digest, uses in Counter(hashes(ref)).items():
        change = (uses * holders, digest)
        if not db.execute("UPDATE chunks SET holders = holders + ? WHERE hash = ?", change).rowcount:
            raise MissingChunk(digest)


def release(db: sqlite3.Connection, ref: bytes) -> None:
    """Drop one holder. The schema's trigger deletes each chunk that is left with none."""
    changes = [(uses, digest) for digest, uses in Counter(hashes(ref)).items()]
    if changes:
        db.executemany("UPDATE chunks SET holders = holders - ? WHERE hash = ?", changes)
