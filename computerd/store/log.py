"""The cells of a session: appending one, and reading them back."""

import sqlite3
from dataclasses import dataclass

from computerd.errors import ComputerdError
from computerd.protocol import records
from computerd.store import attempts, payloads
from computerd.store.attempts import Attempt

POSITIONS = 1 << 32
PAGE_CELLS = 2000
PAGE_BYTES = 8 << 20


@dataclass(slots=True)
class Tip:
    """How far a session's log goes."""

    cells: int = 0
    log_bytes: int = 0


@dataclass(frozen=True, slots=True)
class Runtime:
    fingerprint: str
    settings: records.Settings


def first_id(db: sqlite3.Connection, session: str) -> int | None:
    """The key that a session's position 0 would have."""
    row = db.execute("SELECT id FROM sessions WHERE name = ?", (session,)).fetchone()
    return row[0] * POSITIONS if row else None


def create(db: sqlite3.Connection, session: str) -> int:
    return (db.execute("INSERT INTO sessions (name) VALUES (?)", (session,)).lastrowid or 0) * POSITIONS


def tip(db: sqlite3.Connection, session: str) -> Tip:
    query = """SELECT position, log_bytes FROM cells, (SELECT id << 32 AS first FROM sessions WHERE name = ?)
               WHERE id > first AND id <= first + 0xffffffff ORDER BY id DESC LIMIT 1"""
    return Tip(*db.execute(query, (session,)).fetchone() or ())


_APPEND = """
    INSERT INTO cells
    SELECT (sessions.id << 32) + ?, runtimes.id, ?, ?, ?, ?, ?, ?, ?, ?, ?, ? FROM sessions, runtimes
    WHERE name = ? AND fingerprint = ? AND max_payload_bytes = ? AND max_log_bytes = ?
"""


def append(
    db: sqlite3.Connection,
    attempt: Attempt,
    runtime: Runtime,
    report: records.Report,
    outcome: bytes,
    long_values: dict[int, payloads.Parts],
    log_bytes: int,
) -> None:
    """Make a cell of an attempt that succeeded."""
    if attempt.marked:
        attempts.forget(db, attempt)
    key = runtime.fingerprint, runtime.settings.max_payload_bytes, runtime.settings.max_log_bytes
    row = (
        attempt.position,
        log_bytes,
        attempt.started_at,
        attempt.duration_ms,
        attempt.request,
        records.digest(report.value),
        payloads.store(db, long_values) if long_values else None,
        report.effects,
        report.compiled,
        attempt.source,
        outcome,
        attempt.session,
        *key,
    )
    if not db.execute(_APPEND, row).rowcount:  # the first cell of this session, or of this runtime
        db.execute("INSERT OR IGNORE INTO sessions (name) VALUES (?)", (attempt.session,))
        db.execute("INSERT OR IGNORE INTO runtimes VALUES (NULL, ?, ?, ?)", key)
        db.execute(_APPEND, row)


def outcome_of(db: sqlite3.Connection, stored: bytes, long_values: bytes | None) -> records.Outcome:
    outcome = records.decode(stored, type=records.Outcome)
    if long_values and not outcome.value:
        outcome.value = payloads.value(db, long_values)
    return outcome


def find_outcome(db: sqlite3.Connection, request: bytes) -> records.Outcome | None:
    row = db.execute("SELECT outcome, payloads FROM cells WHERE request = ?", (request,)).fetchone()
    return outcome_of(db, *row) if row else attempts.find_outcome(db, request)


def acted_timers(db: sqlite3.Connection, session: str, cells: int) -> attempts.ActedTimers:
    """Those of the attempts made since the session's last cell."""
    query = """SELECT id FROM attempts WHERE session = ? AND position = ?
               AND started_at >= (SELECT started_at FROM cells WHERE id = ?)"""
    since = db.execute(query, (session, cells + 1, (first_id(db, session) or 0) + cells)).fetchall()
    timers = attempts.ActedTimers()
    for (attempt,) in since:
        for effect in attempts.effects_of(db, attempt):
            timers.add(effect)
    return timers


def source(db: sqlite3.Connection, session: str, position: int) -> str:
    key = (first_id(db, session) or 0) + position % POSITIONS
    row = db.execute("SELECT source FROM cells WHERE id = ?", (key,)).fetchone()
    return row[0] if row else ""


def read_page(
    db: sqlite3.Connection, session: str, first: int, last: int, fingerprint: str | None
) -> tuple[bytes, int, float]:
    """An encoded Page of cells from `first`, their number, and the seconds that they once took.

    A cell that the runtime `fingerprint` compiled is given compiled; any other as source.
    """
    start = (first_id(db, session) or 0) + first
    query = """SELECT runtime, log_bytes, fingerprint, max_payload_bytes, max_log_bytes
               FROM cells JOIN runtimes ON runtimes.id = runtime WHERE cells.id = ?"""
    head = db.execute(query, (start,)).fetchone()
    if head is None:
        raise ComputerdError("storage", f"the log is damaged: cell {first} is missing")
    runtime, bytes_before, compiled_by, *settings = head
    code = (
        "iif(compiled IS NULL, source, ''), ifnull(compiled, x'')"
        if compiled_by == fingerprint
        else "source, x''"
    )
    rows = db.execute(
        f"""SELECT id, runtime, log_bytes, duration_ms, payloads, {code}, effects, digest
            FROM cells WHERE id BETWEEN ? AND ?""",
        (start, start + min(last - first, PAGE_CELLS - 1)),
    )
    cells: list[records.RecordedCell] = []
    milliseconds = 0.0
    for key, its_runtime, log_bytes, duration_ms, long_values, text, compiled, effects, digest in rows:
        if key != start + len(cells) or its_runtime != runtime or log_bytes - bytes_before > PAGE_BYTES:
            break
        replies = payloads.replies(db, long_values) if long_values else None
        cells.append(records.RecordedCell(text, compiled, effects, digest, replies))
        milliseconds += duration_ms
    rows.close()
    return (
        records.encode(records.Page(first, records.Settings(*settings), cells)),
        len(cells),
        milliseconds / 1000,
    )
