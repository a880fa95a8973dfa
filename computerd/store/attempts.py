"""The record of executions that are not cells. It is what keeps a retry from firing an effect again."""

import sqlite3
from dataclasses import dataclass, field

from computerd.config import Limits
from computerd.protocol import describe, records

MAX_RECORD_BYTES = 256 << 20
MAX_LISTED_CALLS = 50


@dataclass(slots=True)
class Attempt:
    """One execution. If it succeeds in a session, it becomes a cell."""

    token: str
    session: str  # empty for a script
    position: int
    source: str
    request: bytes | None
    started_at: float
    duration_ms: float = 0
    marked: bool = False  # it has a row


@dataclass(slots=True)
class ActedTimers:
    """Earlier cells' timers that led to writes or outside calls in attempts, which must not be repeated."""

    spent: set[int] = field(default_factory=set)
    suspects: set[int] = field(default_factory=set)  # the call may have been the cell's own

    def blame(self, call: records.Call) -> records.Effect | None:
        """The effect that records it, if this is news."""
        if call.timer in (self.spent if call.by_timer else self.suspects):
            return None
        self.add(effect := records.Leftover(call.timer) if call.by_timer else records.Fired(call.timer))
        return effect

    def clear(self) -> None:
        self.spent.clear()
        self.suspects.clear()

    def add(self, effect: records.Effect) -> None:
        if isinstance(effect, records.Leftover | records.Fired):
            (self.spent if isinstance(effect, records.Leftover) else self.suspects).add(effect.timer)


def mark(db: sqlite3.Connection, attempt: Attempt, effects: list[records.Effect]) -> None:
    """Note that the attempt has started, and what it has done since the last mark."""
    db.execute(
        """INSERT INTO attempts (token, session, position, started_at, request, source)
           VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (token) DO NOTHING""",
        (
            attempt.token,
            attempt.session,
            attempt.position,
            attempt.started_at,
            attempt.request,
            attempt.source,
        ),
    )
    if effects:
        query = "INSERT INTO attempt_effects (attempt, effects) SELECT id, ? FROM attempts WHERE token = ?"
        db.execute(query, (records.encode(effects), attempt.token))


def forget(db: sqlite3.Connection, attempt: Attempt) -> None:
    db.execute("DELETE FROM attempts WHERE token = ?", (attempt.token,))


def finish(
    db: sqlite3.Connection, attempt: Attempt, effects: list[records.Effect], outcome: bytes, limits: Limits
) -> None:
    """Store the outcome, and prune the oldest attempts. Their record must never fill the workspace."""
    keep, max_bytes = limits.max_attempts, min(MAX_RECORD_BYTES, limits.max_workspace_bytes // 4)
    mark(db, attempt, effects)
    newest, all_bytes = db.execute(
        """UPDATE attempts SET outcome = ?1, duration_ms = ?2, all_bytes = length(?1) + length(source)
               + (SELECT total(length(effects)) FROM attempt_effects WHERE attempt = attempts.id)
               + ifnull((SELECT all_bytes FROM attempts WHERE all_bytes ORDER BY id DESC LIMIT 1), 0)
           WHERE token = ?3 RETURNING id, all_bytes""",
        (outcome, attempt.duration_ms, attempt.token),
    ).fetchall()[0]
    while True:
        oldest, its_bytes, request = db.execute(
            "SELECT id, all_bytes, request FROM attempts LIMIT 1"
        ).fetchone()
        too_large = its_bytes and all_bytes - its_bytes > max_bytes
        if newest - oldest < keep and not too_large:
            return
        if request is not None:
            db.execute("INSERT INTO spent_requests VALUES (?)", (request,))
        db.execute("DELETE FROM attempts WHERE id = ?", (oldest,))


def effects_of(db: sqlite3.Connection, attempt: int) -> list[records.Effect]:
    rows = db.execute("SELECT effects FROM attempt_effects WHERE attempt = ? ORDER BY id", (attempt,))
    return [effect for (batch,) in rows for effect in records.decode_effects(batch)]


def outcome_of(db: sqlite3.Connection, attempt: int, position: int, stored: bytes | None) -> records.Outcome:
    if stored is not None:
        return records.decode(stored, type=records.Outcome)
    calls = [describe.detail(each) for each in effects_of(db, attempt) if isinstance(each, records.Called)]
    listed = "".join(f"\n  {call}" for call in calls[:MAX_LISTED_CALLS])
    more = f"\n  and {len(calls) - MAX_LISTED_CALLS} more" if len(calls) > MAX_LISTED_CALLS else ""
    message = (
        "A crash cut this cell off. It is not in the log, and was not run again. "
        f"These calls had been started, and later ones may have been:{listed}{more}"
    )
    return records.Outcome(
        error=records.CellError("interrupted", message), execution_count=max(position - 1, 0)
    )


def find_outcome(db: sqlite3.Connection, request: bytes) -> records.Outcome | None:
    row = db.execute("SELECT id, position, outcome FROM attempts WHERE request = ?", (request,)).fetchone()
    if row:
        return outcome_of(db, *row)
    if db.execute("SELECT 1 FROM spent_requests WHERE request = ?", (request,)).fetchone():
        message = "This request was attempted before, and was not run again. Its outcome has been pruned."
        return records.Outcome(error=records.CellError("interrupted", message, code="max_attempts"))
    return None


def delete_session(db: sqlite3.Connection, session: str) -> None:
    db.execute("DELETE FROM attempts WHERE session = ?", (session,))
    name = session.encode()
    db.execute("DELETE FROM spent_requests WHERE request BETWEEN ? AND ?", (name + b"\0", name + b"\1"))
