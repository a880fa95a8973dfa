"""The log of a session, which is its cells and the ticks between them: appending, and reading it back."""

import heapq
import sqlite3
from dataclasses import dataclass
from typing import NamedTuple

from blake3 import blake3

from computerd.errors import ComputerdError
from computerd.protocol import records
from computerd.store import payloads, runtimes
from computerd.store.attempts import AttemptRecord

POSITIONS = 1 << 32
PAGE_BYTES = 8 << 20
PAGE_MILLISECONDS = 500  # that its cells first took. Progress is reported between pages


class Point(NamedTuple):
    """A place in a log: after so many cells, and so many ticks since the last of those."""

    cells: int = 0
    ticks: int = 0


class Tip(NamedTuple):
    point: Point = Point()
    log_bytes: int = 0
    runtime: int = 0  # the version that the log keeps, or 0 while it is empty

    @property
    def cells(self) -> int:
        return self.point.cells

    def after_cell(self, size: int, runtime: int) -> "Tip":
        return Tip(Point(self.cells + 1, 0), self.log_bytes + size, runtime)

    def after_ticks(self, count: int, size: int = 0) -> "Tip":
        return Tip(Point(self.cells, self.point.ticks + count), self.log_bytes + size, self.runtime)


@dataclass(slots=True)
class ReadyEntry:
    """A cell or a tick that is ready to be stored."""

    attempt: AttemptRecord
    runtime: records.Runtime
    effects: bytes
    long_values: dict[int, payloads.Parts]
    digest: bytes = b""
    compiled: bytes = b""
    outcome: bytes = b""

    def size(self) -> int:
        own = len(self.attempt.source) + len(self.effects) + len(self.compiled) + len(self.outcome)
        return own + payloads.size(self.long_values) if self.long_values else own


def first_id(db: sqlite3.Connection, session: str) -> int | None:
    """The key that a session's position 0 would have."""
    row = db.execute("SELECT id FROM sessions WHERE name = ?", (session,)).fetchone()
    return row[0] * POSITIONS if row else None


def tip(db: sqlite3.Connection, session: str) -> Tip:
    query = """SELECT id, position, log_bytes, (SELECT version FROM runtimes WHERE id = runtime)
               FROM cells, (SELECT id << 32 AS first FROM sessions WHERE name = ?)
               WHERE id > first AND id <= first + 0xffffffff ORDER BY id DESC LIMIT 1"""
    cell = db.execute(query, (session,)).fetchone()
    if cell is None:
        return Tip()
    query = "SELECT number, log_bytes FROM ticks WHERE cell = ? ORDER BY number DESC LIMIT 1"
    ticks, log_bytes = db.execute(query, (cell[0],)).fetchone() or (0, cell[2])
    return Tip(Point(cell[1], ticks), log_bytes, cell[3] or 0)


def mark(db: sqlite3.Connection, session: str, point: Point) -> bytes | None:
    """The same in all logs that agree up to `point`, and in no other. None if the log has no such point.

    The entry that ends there stands for all before it: its times tell it from any other, and it is fixed.
    """
    cell = (first_id(db, session) or 0) + point.cells
    query = "SELECT runtime, started_at, duration_ms, effects, digest, source FROM cells WHERE id = ?"
    rows = [db.execute(query, (cell,)).fetchone()]
    if point.ticks:
        query = "SELECT runtime, started_at, duration_ms, effects FROM ticks WHERE cell = ? AND number = ?"
        rows.append(db.execute(query, (cell, point.ticks)).fetchone())
    return None if None in rows else blake3(records.encode([*point, rows])).digest()


_FOR_SESSION_AND_RUNTIME = f"FROM sessions, runtimes WHERE name = ? AND {runtimes.MATCHING}"
_APPEND_CELL = f"""INSERT INTO cells SELECT (sessions.id << 32) + ?, runtimes.id, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?
    {_FOR_SESSION_AND_RUNTIME}"""
_APPEND_TICK = f"""INSERT INTO ticks SELECT (sessions.id << 32) + ?, ?, runtimes.id, ?, ?, ?, ?, ?, ?
    {_FOR_SESSION_AND_RUNTIME}"""


def append(db: sqlite3.Connection, entry: ReadyEntry, new_tip: Tip) -> None:
    attempt, runtime = entry.attempt, entry.runtime
    common = (
        new_tip.log_bytes,
        attempt.started_at,
        attempt.duration_ms,
        attempt.token if attempt.acted else "",
    )
    stored = payloads.store(db, entry.long_values) if entry.long_values else None
    row: tuple[object, ...]
    if attempt.kind == "timers":
        statement, row = _APPEND_TICK, (*new_tip.point, *common, stored, entry.effects)
    else:
        own = entry.digest, stored, entry.effects, entry.compiled, attempt.source, entry.outcome
        statement, row = _APPEND_CELL, (new_tip.cells, *common, *own)
    row = (*row, attempt.session, *runtimes.columns(runtime))
    if not db.execute(statement, row).rowcount:  # the first entry of this session, or of this runtime
        db.execute("INSERT OR IGNORE INTO sessions (name) VALUES (?)", (attempt.session,))
        runtimes.add(db, runtime)
        db.execute(statement, row)


def cancel_timers(
    db: sqlite3.Connection, session: str, cancelled: records.Cancelled, at: float, token: str = ""
) -> None:
    """Append a tick that cancels them. It runs no user's code, so any runtime will do for it."""
    (cells, ticks), log_bytes, _ = tip(db, session)
    db.execute(
        "INSERT INTO ticks SELECT id, ?, runtime, ?, ?, 0, ?, NULL, ? FROM cells WHERE id = ?",
        (ticks + 1, log_bytes, at, token, records.encode([cancelled]), (first_id(db, session) or 0) + cells),
    )


def withdraw_cancellations(db: sqlite3.Connection, session: str, after: Point) -> None:
    """Those that an attempt wrote ahead, in case it should fail."""
    cell = (first_id(db, session) or 0) + after.cells
    db.execute("DELETE FROM ticks WHERE cell = ? AND number > ?", (cell, after.ticks))


def outcome_of(db: sqlite3.Connection, stored: bytes, long_values: bytes | None) -> records.Outcome:
    outcome = records.decode(stored, type=records.Outcome)
    if long_values and not outcome.value:
        outcome.value = payloads.value(db, long_values)
    return outcome


def outcome_at(
    db: sqlite3.Connection, session: str, position: int, started_at: float
) -> records.Outcome | None:
    """None unless the cell at that position is the one that started then."""
    query = "SELECT outcome, payloads FROM cells WHERE id = ? AND started_at = ?"
    row = db.execute(query, ((first_id(db, session) or 0) + position, started_at)).fetchone()
    return outcome_of(db, *row) if row else None


def source(db: sqlite3.Connection, session: str, position: int) -> str:
    key = (first_id(db, session) or 0) + position % POSITIONS
    row = db.execute("SELECT source FROM cells WHERE id = ?", (key,)).fetchone()
    return row[0] if row else ""


def read_page(
    db: sqlite3.Connection, session: str, after: Point, until: Point, most: int, compiler: str | None
) -> tuple[bytes, Point, float]:
    """An encoded Page of up to `most` entries, the point that it reaches, and the seconds that it once took.

    A cell that `compiler` compiled is given compiled; any other as source.
    """
    first = first_id(db, session) or 0
    cells = db.execute(
        """SELECT id, 0, runtime, log_bytes, duration_ms, payloads, iif(usable, '', source),
               iif(usable, compiled, x''), effects, digest
           FROM (SELECT *, compiled IS NOT NULL AND runtime IN (SELECT id FROM runtimes WHERE compiler = ?)
                 AS usable FROM cells) WHERE id > ? AND id <= ? ORDER BY id""",
        (compiler, first + after.cells, first + until.cells),
    )
    ticks = db.execute(
        """SELECT cell, number, runtime, log_bytes, duration_ms, payloads, '', x'', effects, x'' FROM ticks
           WHERE (cell, number) > (?, ?) AND (cell, number) <= (?, ?) ORDER BY cell, number""",
        (first + after.cells, after.ticks, first + until.cells, until.ticks),
    )
    page: list[records.RecordedCell] = []
    at_cell, at_tick, milliseconds, runtime, most_bytes = first + after.cells, after.ticks, 0.0, 0, 0
    for row in heapq.merge(cells, ticks):
        cell, tick, its_runtime, log_bytes, duration_ms, long_values, text, compiled, effects, digest = row
        if not page:
            runtime, most_bytes = its_runtime, log_bytes + PAGE_BYTES
        follows = (cell == at_cell and tick == at_tick + 1) if tick else cell == at_cell + 1
        is_full = log_bytes > most_bytes or len(page) == most or milliseconds > PAGE_MILLISECONDS
        if not follows or its_runtime != runtime or is_full:
            break
        replies = payloads.replies(db, long_values) if long_values else None
        page.append(records.RecordedCell(text, compiled, effects, digest, replies, tick > 0))
        at_cell, at_tick = cell, tick
        milliseconds += duration_ms
    cells.close()
    ticks.close()
    ran_under = runtimes.read(db, runtime)
    if not page or ran_under is None:
        raise ComputerdError("storage", f"the log is damaged: cell {after.cells + 1} is missing")
    encoded = records.encode(records.Page(after.cells, ran_under, page))
    return encoded, Point(at_cell - first, at_tick), milliseconds / 1000
