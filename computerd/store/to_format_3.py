"""From format 2, whose cells all ran in what is now runtime 1, and whose sessions shared no rows.

Each session becomes a branch with no parent, so no cell moves.
"""

import itertools
import sqlite3
from collections import Counter

import msgspec

_STATEMENTS = """
    ALTER TABLE runtimes RENAME TO old_runtimes;
    CREATE TABLE runtimes (
        id INTEGER PRIMARY KEY, version INTEGER NOT NULL, fingerprint TEXT NOT NULL, compiler TEXT NOT NULL,
        math TEXT NOT NULL, max_payload_bytes INTEGER NOT NULL, max_log_bytes INTEGER NOT NULL);
    INSERT INTO runtimes
        SELECT id, 1, fingerprint,
            iif(instr(fingerprint, ' quickjs-ng=0.18.0.2 '), 'quickjs-ng=0.18.0.2 transform=1', ''), '',
            max_payload_bytes, max_log_bytes
        FROM old_runtimes;
    DROP TABLE old_runtimes;

    CREATE TABLE branches (
        id INTEGER PRIMARY KEY, parent INTEGER NOT NULL, cells INTEGER NOT NULL, ticks INTEGER NOT NULL,
        depth INTEGER NOT NULL, jump INTEGER NOT NULL, inherited INTEGER NOT NULL, listed_as TEXT,
        CHECK (0 <= jump AND jump <= parent AND parent < id AND id < 0x80000000));
    CREATE INDEX branches_by_parent ON branches (parent, cells, ticks);
    INSERT INTO branches SELECT id, 0, 0, 0, 1, 0, inherited, NULL FROM sessions;
    ALTER TABLE sessions RENAME TO old_sessions;
    CREATE TABLE sessions (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, backup_of TEXT, set_aside INTEGER);
    INSERT INTO sessions SELECT id, name, backup_of, set_aside FROM old_sessions;
    DROP TABLE old_sessions;

    ALTER TABLE chunks ADD COLUMN logged INTEGER NOT NULL DEFAULT 0
"""
_HASH_BYTES = 32
_decode_payloads = msgspec.msgpack.Decoder(dict[int, list[tuple[bool, bytes]]]).decode


def migrate(db: sqlite3.Connection) -> None:
    for statement in _STATEMENTS.split(";"):
        db.execute(statement)
    logged = Counter[bytes]()
    for (first,) in db.execute("SELECT id << 32 FROM sessions").fetchall():
        logged.update(_count_chunks_once(db, first, first + 0xFFFFFFFF))
    db.executemany("UPDATE chunks SET logged = ?2 WHERE hash = ?1", logged.items())


def _count_chunks_once(db: sqlite3.Connection, first: int, last: int) -> Counter[bytes]:
    """Format 2 counted a chunk at every use. Takes the repeats off a session's size, and returns the uses."""
    entries = """SELECT id, 0, payloads FROM cells WHERE id BETWEEN ?1 AND ?2 AND payloads NOT NULL UNION ALL
        SELECT cell, number, payloads FROM ticks WHERE cell BETWEEN ?1 AND ?2 AND payloads NOT NULL
        ORDER BY 1, 2"""
    length = "SELECT length(data) FROM chunks JOIN chunk_bodies ON id = body WHERE hash = ?"
    uses, sizes = Counter[bytes](), dict[bytes, int]()
    excess, from_entry = 0, dict[tuple[int, int], int]()
    for cell, tick, stored in db.execute(entries, (first, last)):
        for digest in _hashes(stored):
            uses[digest] += 1
            if uses[digest] > 1:
                if digest not in sizes:
                    [sizes[digest]] = db.execute(length, (digest,)).fetchone() or [0]
                from_entry[cell, tick] = excess = excess + sizes[digest] - _HASH_BYTES
    ranges = [
        (from_entry[start], *start, *stop) for start, stop in itertools.pairwise([*from_entry, (last, 0)])
    ]
    db.executemany(
        "UPDATE cells SET log_bytes = log_bytes - ?1 WHERE id >= ?2 + (?3 > 0) AND id < ?4 + (?5 > 0)", ranges
    )
    db.executemany(
        """UPDATE ticks SET log_bytes = log_bytes - ?1
           WHERE (cell, number) >= (?2, ?3) AND (cell, number) < (?4, ?5)""",
        ranges,
    )
    return uses


def _hashes(stored: bytes) -> list[bytes]:
    try:
        payloads = _decode_payloads(stored)
    except (msgspec.DecodeError, TypeError):  # one damaged cell must not keep the others from opening
        return []
    joined = b"".join([part for parts in payloads.values() for is_reference, part in parts if is_reference])
    return [joined[at : at + _HASH_BYTES] for at in range(0, len(joined), _HASH_BYTES)]
