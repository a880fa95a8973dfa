"""Whole sessions: listing, forking, rewinding and deleting them. No cell is ever changed."""

import itertools
import sqlite3
from typing import NamedTuple

from computerd.errors import ComputerdError
from computerd.protocol import records
from computerd.store import attempts, chunks, log, payloads, requests, runtimes, undone
from computerd.store.folder import MAX_NAME_BYTES


class Listed(NamedTuple):
    name: str
    tip: log.Tip
    backup_of: str


def listing(db: sqlite3.Connection) -> list[Listed]:
    rows = db.execute("SELECT name, ifnull(backup_of, '') FROM sessions ORDER BY name").fetchall()
    return [Listed(name, log.tip(db, name), backup_of) for name, backup_of in rows]


def _require_cells(db: sqlite3.Connection, session: str, count: int) -> int:
    cells = log.tip(db, session).cells
    if count > cells:
        raise ComputerdError("invalid", f"the session {session!r} has {cells} cells, not {count}")
    return cells


def _chunks_in(db: sqlite3.Connection, first: int, count: int) -> list[bytes]:
    query = """SELECT payloads FROM cells WHERE id BETWEEN ?1 AND ?2 AND payloads IS NOT NULL
               UNION ALL SELECT payloads FROM ticks WHERE cell BETWEEN ?1 AND ?2 AND payloads IS NOT NULL"""
    return [payloads.references(stored) for (stored,) in db.execute(query, (first, first + count))]


def fork(db: sqlite3.Connection, session: str, name: str, count: int) -> None:
    """The copy has the first `count` cells, and the ticks that followed them."""
    if log.first_id(db, name) is not None:
        raise ComputerdError("exists", f"the session {name!r} already exists")
    _require_cells(db, session, count)
    origin = log.first_id(db, session) or 0
    created = db.execute("INSERT INTO sessions (name, inherited) VALUES (?, ?)", (name, count))
    copy = (created.lastrowid or 0) * log.POSITIONS
    span = copy - origin, origin, origin + count
    db.execute(
        """INSERT INTO cells SELECT id + ?, runtime, log_bytes, started_at, duration_ms, attempt, digest,
               payloads, effects, compiled, source, outcome FROM cells WHERE id BETWEEN ? AND ?""",
        span,
    )
    db.execute(
        """INSERT INTO ticks SELECT cell + ?, number, runtime, log_bytes, started_at, duration_ms, attempt,
               payloads, effects FROM ticks WHERE cell BETWEEN ? AND ?""",
        span,
    )
    for references in _chunks_in(db, copy, count):
        chunks.share(db, references)
    undone.cancel_in_copy(db, name, session)


def _set_aside(db: sqlite3.Connection, session: str) -> str:
    """Rename the session to a free backup name."""
    stem = session.encode()[: MAX_NAME_BYTES - 10].decode(errors="ignore")
    [(taken,)] = db.execute("SELECT count(*) FROM sessions WHERE backup_of = ?", (session,))
    names = (f"{stem}~{number}" for number in itertools.count(taken + 1))
    backup = next(name for name in names if log.first_id(db, name) is None)
    db.execute(
        """UPDATE sessions SET name = ?, backup_of = ?2,
               set_aside = (SELECT ifnull(max(set_aside), 0) + 1 FROM sessions) WHERE name = ?2""",
        (backup, session),
    )
    return backup


def rewind(db: sqlite3.Connection, session: str, count: int) -> str:
    """Returns the backup's name, or nothing if no cell was cut."""
    if count == _require_cells(db, session, count):
        return ""
    return _replace_with_copy(db, session, count)


def upgrade(db: sqlite3.Connection, session: str, newest: records.Runtime) -> str:
    """Replace the log with a copy that keeps the runtime `newest`. Returns the name of the backup."""
    cells = log.tip(db, session).cells
    backup = _replace_with_copy(db, session, cells)
    first = log.first_id(db, session) or 0
    span = first, first + cells
    for table, key in ("cells", "id"), ("ticks", "cell"):
        used = db.execute(f"SELECT DISTINCT runtime FROM {table} WHERE {key} BETWEEN ? AND ?", span)
        for (old,) in used.fetchall():
            change = f"UPDATE {table} SET runtime = ? WHERE runtime = ? AND {key} BETWEEN ? AND ?"
            db.execute(change, (runtimes.upgraded(db, old, newest), old, *span))
    return backup


def _replace_with_copy(db: sqlite3.Connection, session: str, count: int) -> str:
    backup = _set_aside(db, session)
    fork(db, backup, session, count)
    query = """UPDATE sessions SET inherited = (SELECT min(inherited, ?) FROM sessions WHERE name = ?)
               WHERE name = ?"""
    db.execute(query, (count, backup, session))
    return backup


def _other_backups(db: sqlite3.Connection, backup: str) -> list[str]:
    query = """SELECT name FROM sessions
               WHERE name != ?1 AND backup_of = (SELECT backup_of FROM sessions WHERE name = ?1)"""
    return [name for (name,) in db.execute(query, (backup,))]


def restore(db: sqlite3.Connection, session: str, backup: str) -> tuple[str, str]:
    """Returns the session that was restored, and the new backup."""
    query = "SELECT name FROM sessions WHERE backup_of = ? AND ?2 IN ('', name) ORDER BY set_aside DESC"
    row = db.execute(query, (session, backup)).fetchone()
    if row is None:
        named = f" named {backup!r}" if backup else ""
        raise ComputerdError("notFound", f"the session {session!r} has no backup{named}")
    replaced = _set_aside(db, session) if log.first_id(db, session) is not None else ""
    for other in _other_backups(db, row[0]):
        undone.cancel_in_backup(db, row[0], other)
    db.execute("UPDATE sessions SET name = ?, backup_of = NULL WHERE name = ?", (session, row[0]))
    return row[0], replaced


def delete(db: sqlite3.Connection, session: str) -> list[str]:
    """Its backups go with it. Returns the names of all the sessions that have gone or changed."""
    others = _other_backups(db, session)
    for other in others:  # a restore of one could no longer see what fired in this
        undone.cancel_in_backup(db, other, session)
    rows = db.execute("SELECT id, name FROM sessions WHERE ? IN (name, backup_of)", (session,)).fetchall()
    for key, _ in rows:
        first = key * log.POSITIONS
        for references in _chunks_in(db, first, log.POSITIONS - 1):
            chunks.release(db, references)
        db.execute("DELETE FROM cells WHERE id BETWEEN ? AND ?", (first, first + log.POSITIONS - 1))
        db.execute("DELETE FROM ticks WHERE cell BETWEEN ? AND ?", (first, first + log.POSITIONS - 1))
        db.execute("DELETE FROM sessions WHERE id = ?", (key,))
    names = [session, *(name for _, name in rows)]
    for name in names:
        attempts.delete_session(db, name)
        requests.delete_session(db, name)
    return names + others
