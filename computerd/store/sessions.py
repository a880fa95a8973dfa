"""Whole sessions: listing, forking, rewinding and deleting them. No cell is ever changed."""

import itertools
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from computerd.errors import ComputerdError
from computerd.protocol import records
from computerd.store import attempts, branches, chunks, log, parked, payloads, requests, runtimes, undone
from computerd.store.branches import CELLS_IN_SPAN, TICKS_IN_SPAN
from computerd.store.folder import MAX_NAME_BYTES


class Listed(NamedTuple):
    name: str
    tip: log.Tip
    backup_of: str


def listing(db: sqlite3.Connection) -> list[Listed]:
    """Every session, also one that has no cell yet because its first one waits."""
    query = """SELECT name, ifnull(backup_of, '') FROM sessions UNION ALL
               SELECT session, '' FROM parked
               WHERE session NOT NULL AND session NOT IN (SELECT name FROM sessions)
               ORDER BY 1"""
    rows = db.execute(query).fetchall()
    return [Listed(name, log.tip(db, name), backup_of) for name, backup_of in rows]


def _require_cells(db: sqlite3.Connection, session: str, count: int) -> int:
    cells = log.tip(db, session).cells
    if count > cells:
        raise ComputerdError("invalid", f"the session {session!r} has {cells} cells, not {count}")
    return cells


def _chunks_in(db: sqlite3.Connection, span: branches.Span) -> Iterator[bytes]:
    query = f"""SELECT payloads FROM cells WHERE {CELLS_IN_SPAN} AND payloads IS NOT NULL
                UNION ALL SELECT payloads FROM ticks WHERE {TICKS_IN_SPAN} AND payloads IS NOT NULL"""
    return (payloads.references(stored) for (stored,) in db.execute(query, span))


def _is_taken(db: sqlite3.Connection, name: str) -> bool:
    """A session whose first cell waits has no log yet, but it holds its name."""
    return bool(branches.of_session(db, name) or parked.runtime_of(db, name))


def fork(db: sqlite3.Connection, session: str, name: str, count: int) -> None:
    """The fork shares the first `count` cells, and the ticks that followed them, but no waiting cell."""
    if _is_taken(db, name):
        raise ComputerdError("exists", f"the session {name!r} already exists")
    _require_cells(db, session, count)
    _branch_off(db, branches.of_session(db, session), name, count, inherited=count)
    parked.cancel_timers(db, session, name, count)


def _branch_off(db: sqlite3.Connection, origin: int, name: str, count: int, inherited: int) -> None:
    at = branches.end(db, origin, count)
    branches.add(db, name, origin, at, inherited)
    undone.cancel_in_fork(db, name, origin, at)


def _inherited(db: sqlite3.Connection, branch: int) -> int:
    row = db.execute("SELECT inherited FROM branches WHERE id = ?", (branch,)).fetchone()
    return row[0] if row else 0


def _set_aside(db: sqlite3.Connection, session: str) -> str:
    """Rename the session to a free backup name."""
    stem = session.encode()[: MAX_NAME_BYTES - 10].decode(errors="ignore")
    [(taken,)] = db.execute("SELECT count(*) FROM sessions WHERE backup_of = ?", (session,))
    names = (f"{stem}~{number}" for number in itertools.count(taken + 1))
    backup = next(name for name in names if not _is_taken(db, name))
    db.execute(
        """UPDATE sessions SET name = ?, backup_of = ?2,
               set_aside = (SELECT ifnull(max(set_aside), 0) + 1 FROM sessions) WHERE name = ?2""",
        (backup, session),
    )
    return backup


def rewind(db: sqlite3.Connection, session: str, count: int) -> str:
    """Returns the backup's name, or nothing if no cell was cut.

    A waiting cell is cancelled if it loses a cell that it builds on, or if the session is to start afresh.
    """
    cuts_cells = count < _require_cells(db, session, count)
    if cuts_cells or count == 0:
        parked.cancel(db, session, ", by a rewind or a reset")
    if not cuts_cells:
        return ""
    origin, backup = branches.of_session(db, session), _set_aside(db, session)
    _branch_off(db, origin, session, count, min(_inherited(db, origin), count))
    return backup


_COPY_CELLS = f"""INSERT INTO cells SELECT id - :first + :copy, runtime, log_bytes, started_at, duration_ms,
    attempt, digest, payloads, effects, compiled, source, outcome FROM cells WHERE {CELLS_IN_SPAN}"""
_COPY_TICKS = f"""INSERT INTO ticks SELECT cell - :first + :copy, number, runtime, log_bytes, started_at,
    duration_ms, attempt, payloads, effects FROM ticks WHERE {TICKS_IN_SPAN}"""


def upgrade(db: sqlite3.Connection, session: str, newest: records.Runtime) -> str:
    """Replace the log with a copy that keeps the runtime `newest`. Returns the name of the backup."""
    origin, backup = branches.of_session(db, session), _set_aside(db, session)
    [copy] = branches.spans(db, branches.add(db, session, inherited=_inherited(db, origin)))
    for span in branches.spans(db, origin):
        for statement in _COPY_CELLS, _COPY_TICKS:
            db.execute(statement, span | {"copy": copy["first"]})
    for references in _chunks_in(db, copy):
        chunks.share(db, references, logged=True)
    for table, rows in ("cells", CELLS_IN_SPAN), ("ticks", TICKS_IN_SPAN):
        for (old,) in db.execute(f"SELECT DISTINCT runtime FROM {table} WHERE {rows}", copy).fetchall():
            change = copy | {"old": old, "new": runtimes.upgraded(db, old, newest)}
            db.execute(f"UPDATE {table} SET runtime = :new WHERE runtime = :old AND {rows}", change)
    return backup


def backup_of(db: sqlite3.Connection, session: str) -> str | None:
    row = db.execute("SELECT backup_of FROM sessions WHERE name = ?", (session,)).fetchone()
    return row[0] if row else None


def backups(db: sqlite3.Connection, session: str) -> list[str]:
    return [name for (name,) in db.execute("SELECT name FROM sessions WHERE backup_of = ?", (session,))]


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
    for name in session, row[0]:
        parked.cancel(db, name, ", by a restore")
    replaced = _set_aside(db, session) if branches.of_session(db, session) else ""
    for other in _other_backups(db, row[0]):
        undone.cancel_in_backup(db, row[0], other)
    db.execute("UPDATE sessions SET name = ?, backup_of = NULL WHERE name = ?", (session, row[0]))
    return row[0], replaced


def delete(db: sqlite3.Connection, session: str) -> list[str]:
    """Delete the session and its backups. Returns the names of all the sessions that have gone or changed."""
    for name in session, *backups(db, session):
        parked.cancel(db, name)
    others = _other_backups(db, session)
    for other in others:  # once this backup is gone, their restore could not see which timers fired in it
        undone.cancel_in_backup(db, other, session)
    rows = db.execute("SELECT id, name FROM sessions WHERE ? IN (name, backup_of)", (session,)).fetchall()
    for branch, _ in rows:
        for unused in branches.remove(db, branch):
            for references in _chunks_in(db, unused):
                chunks.release(db, references, logged=True)
            db.execute(f"DELETE FROM cells WHERE {CELLS_IN_SPAN}", unused)
            db.execute(f"DELETE FROM ticks WHERE {TICKS_IN_SPAN}", unused)
    branches.bequeath(db, session)
    names = [session, *(name for _, name in rows)]
    attempts.delete_sessions(db, names)
    for name in names:
        requests.delete_session(db, name)
    return names + others
