"""Request ids, which keep a retry from running twice. They outlive pruning, rewinds and backups."""

import sqlite3
from typing import NamedTuple

from blake3 import blake3

from computerd.errors import ComputerdError
from computerd.protocol import records
from computerd.store import attempts, log
from computerd.store.attempts import AttemptRecord

HASH_BYTES = 16
_WHOLE_OUTCOME = "SELECT outcome FROM attempts WHERE token = ? AND (recent OR outcome IS NULL)"


class RequestKey(NamedTuple):
    session: str  # empty for a script
    id: bytes
    source_hash: bytes
    input_hash: bytes


def key(session: str, request_id: bytes, source: str, input: bytes) -> RequestKey:
    return RequestKey(session, request_id, hashed(source.encode()), input and hashed(input))


def hashed(data: bytes) -> bytes:
    return blake3(data).digest(HASH_BYTES)


def use(db: sqlite3.Connection, request: RequestKey, attempt: AttemptRecord, *, is_cell: bool) -> None:
    row = *request, "cell" if is_cell else "attempt", attempt.token, attempt.position, attempt.started_at
    db.execute("INSERT OR REPLACE INTO requests VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)


def is_used(db: sqlite3.Connection, session: str, request_id: bytes) -> bool:
    query = "SELECT 1 FROM requests WHERE session = ? AND id = ?"
    return bool(db.execute(query, (session, request_id)).fetchall())


def earlier_answer(db: sqlite3.Connection, request: RequestKey) -> records.EvalAnswer | None:
    """None if the id is free. Raises ComputerdError if its answer would mislead whoever asks now."""
    query = """SELECT ifnull(source_hash = ?3, 1), ifnull(input_hash = ?4, 1),
                   state, token, position, started_at
               FROM requests WHERE session = ?1 AND id = ?2"""
    row = db.execute(query, request).fetchone()
    if row is None:
        return None
    same_source, same_input, state, token, position, started_at = row
    if not (same_source and same_input):
        raise _refusal(f"was already used for other {'input' if same_source else 'source'}", "Use a new id")
    actions = attempts.actions_of(db, token)
    if state == "cell":
        outcome = log.outcome_at(db, request.session, position, started_at)
        if outcome is None:
            why = f"already ran, as cell {position}, and a rewind or reset has since cut that cell"
            raise _refusal(why, "What it did outside stays done. To run it again, use a new id")
    elif stored := db.execute(_WHOLE_OUTCOME, (token,)).fetchone():
        outcome = attempts.outcome_of(stored[0], position, actions)
    else:
        message = "This request was attempted before, and was not run again. Its outcome has been pruned."
        outcome = records.Outcome(error=records.CellError("interrupted", message, code="max_attempts"))
    return records.answer(outcome, actions)


def _refusal(why: str, advice: str) -> ComputerdError:
    return ComputerdError("invalid", f"this request id {why}, so nothing was run. {advice}")


def delete_session(db: sqlite3.Connection, session: str) -> None:
    db.execute("DELETE FROM requests WHERE session = ?", (session,))
