"""Cells that wait: all that is needed to continue one, until it has entered the log or failed.

The log and its timers stay as they were before the cell. A session has at most one. Once an answer has
restarted the cell, its row names no session, and only holds the cell's chunks until that execution ends.
"""

import sqlite3
import time
from dataclasses import dataclass

from computerd.errors import ComputerdError
from computerd.protocol import describe, records
from computerd.store import attempts, chunks, log, payloads, waits
from computerd.store.attempts import AttemptRecord
from computerd.store.files import content, descriptors
from computerd.store.files.nodes import ORPHAN, Volume
from computerd.store.requests import RequestKey
from computerd.store.waits import WaitingCall

MAX_NAMED_CALLS = 10


class Progress(records.Record):
    runtime: records.Runtime
    timeout_ms: int
    request: RequestKey | None
    spent: tuple[tuple[int, int, int], tuple[int, int, int]]  # see calls/budget.py
    effects: bytes


@dataclass(slots=True)
class ParkedCell:
    """A waiting cell, with the call that is about to be answered."""

    attempt: AttemptRecord
    outcome: records.Outcome  # so far
    actions: list[records.Action]
    progress: Progress
    timers: list[int]  # older ones that have fired in it
    long_replies: dict[int, payloads.Stored]
    call: WaitingCall
    other_calls: dict[int, waits.Outline]  # that are pending


def save(
    db: sqlite3.Connection,
    attempt: AttemptRecord,
    progress: Progress,
    timers: list[int],
    long_replies: payloads.Hashed,
) -> None:
    stored = payloads.store(db, long_replies, logged=False) if long_replies else None
    _delete(db, attempt.token)
    who = attempt.token, attempt.session, progress.runtime.version
    row = *who, records.encode(timers), stored, records.encode(progress)
    db.execute("INSERT INTO parked VALUES (?, ?, ?, ?, ?, ?)", row)


def error(calls: list[waits.Outline]) -> records.CellError:
    """What a cell answers while it waits for these."""
    count, first = len(calls), calls[:MAX_NAMED_CALLS]
    named = [describe.call(each.target, each.shown, describe.MAX_CHARACTERS) for each in first]
    named += [f"and {count - len(named)} more"] * (count > len(named))
    wanted = "this call is" if count == 1 else "these calls are"
    message = f"The cell is waiting, and has not failed. It goes on when {wanted} answered:"
    return records.CellError("waiting", "\n  ".join([message, *named]))


def runtime_of(db: sqlite3.Connection, session: str) -> int:
    """The version that the session's waiting cell runs in, or 0 if it has none."""
    row = db.execute("SELECT runtime FROM parked WHERE session = ?", (session,)).fetchone()
    return row[0] if row else 0


def read(db: sqlite3.Connection, call_id: str) -> ParkedCell:
    """The cell that waits for this call. Raises ComputerdError if there is none."""
    session, call = waits.find(db, call_id)
    token = waits.token_of(call_id)
    return ParkedCell(*_read(db, token, session), call, waits.others(db, token, call.seq))


def _read(
    db: sqlite3.Connection, token: str, session: str
) -> tuple[
    AttemptRecord, records.Outcome, list[records.Action], Progress, list[int], dict[int, payloads.Stored]
]:
    query = "SELECT progress, timers, payloads FROM parked WHERE token = ? AND session = ?"
    if not (row := db.execute(query, (token, session)).fetchone()):
        raise ComputerdError("notFound", "the call no longer waits: its cell was cut off")
    try:
        progress, timers = records.decode(row[0], type=Progress), records.decode(row[1], type=list[int])
        replies = payloads.replies(row[2]) if row[2] else {}
        return *attempts.read(db, token), attempts.actions_of(db, token), progress, timers, replies
    except (records.Malformed, TypeError):
        raise ComputerdError("storage", "the stored progress of a waiting cell is damaged") from None


def spend(db: sqlite3.Connection, token: str, seq: int, verdict: waits.Verdict) -> None:
    """The cell is running again. It is never continued from this point a second time."""
    db.execute("UPDATE parked SET session = NULL WHERE token = ?", (token,))
    waits.settle(db, token, verdict, seq)


def remove(db: sqlite3.Connection, token: str) -> None:
    """The cell has ended, one way or another."""
    _delete(db, token)
    waits.settle(db, token, "dropped")


def _delete(db: sqlite3.Connection, token: str) -> None:
    for (stored,) in db.execute("DELETE FROM parked WHERE token = ? RETURNING payloads", (token,)).fetchall():
        if stored:
            chunks.release(db, payloads.references(stored))


def cancel_timers(db: sqlite3.Connection, session: str, copy: str, cells: int) -> list[int]:
    """Cancel the timers that fired in the session's waiting cell, in `copy`: a fork, or that session."""
    row = db.execute("SELECT timers, token FROM parked WHERE session = ?", (session,)).fetchone()
    timers: list[int] = records.decode(row[0], type=list[int]) if row else []
    if timers:
        token = row[1] if copy == session else ""
        log.cancel_timers(db, copy, records.Cancelled(timers, cells), time.time(), token)
    return timers


def cancel(db: sqlite3.Connection, session: str, why: str = "") -> None:
    """Fail the session's waiting cell, if it has one."""
    row = db.execute("SELECT token FROM parked WHERE session = ?", (session,)).fetchone()
    if row is None:
        return
    attempt, outcome = attempts.read(db, row[0])
    message = f"The cell was cancelled while it waited{why}. {records.HEAP_IS_UNTOUCHED}"
    outcome.error = records.CellError("cancelled", message)
    outcome.logs += records.cancellation_logs(cancel_timers(db, session, session, attempt.position - 1))
    attempts.save(db, attempt, b"", {}, records.encode(outcome))
    remove(db, attempt.token)
    descriptors.let_go(Volume(db), attempt.token)


def sweep(db: sqlite3.Connection) -> None:
    """On opening a workspace, remove what a crash has left: cells in mid-run, and detached files.

    A waiting cell keeps the files that it removed while they were open. This writes only if it must.
    """
    cut_off = db.execute("SELECT token FROM parked WHERE session IS NULL").fetchall()
    kept = f"SELECT '{ORPHAN}' || token FROM parked WHERE session NOT NULL"
    detached = f"directory IS NULL AND name NOT IN ({kept})"
    if cut_off or db.execute(f"SELECT 1 FROM nodes WHERE {detached} LIMIT 1").fetchone():
        db.execute("BEGIN IMMEDIATE")
        for (token,) in cut_off:
            remove(db, token)
        content.delete(Volume(db), detached)
        db.execute("COMMIT")


def are_sound(db: sqlite3.Connection) -> bool:
    """For rows that came from elsewhere: whether each waiting cell can be read, and is its session's next.

    It may raise ComputerdError instead.
    """
    query = "SELECT token, session, runtime FROM parked WHERE session NOT NULL"
    for token, session, runtime in db.execute(query):
        attempt, _, _, progress, *_ = _read(db, token, session)
        tip = log.tip(db, session)
        if (attempt.kind, attempt.session, attempt.position) != ("cell", session, tip.cells + 1):
            return False
        if not runtime == progress.runtime.version == (tip.runtime or runtime) > 0:
            return False
    return waits.are_sound(db)
