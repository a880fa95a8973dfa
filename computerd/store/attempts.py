"""The record of what ran and what it did: attempts, their actions, and the long arguments of those.

It has three parts, each pruned oldest first within a budget of its own. So neither a run of typos nor a
few huge writes can push out the record of a payment.
"""

import sqlite3
from dataclasses import dataclass
from typing import Literal

from computerd.config import Limits
from computerd.protocol import describe, records
from computerd.store import chunks, payloads

MAX_OTHER_BYTES = 256 << 20
MAX_LISTED_CALLS = 50
Kind = Literal["cell", "timers", "script"]
_OLDEST_ATTEMPT = "id = (SELECT min(id) FROM attempts WHERE acted = ?)"
_OLDEST_ARGUMENTS = "id = (SELECT min(id) FROM long_arguments)"


@dataclass(slots=True)
class AttemptRecord:
    token: str
    kind: Kind
    session: str  # empty for a script
    position: int
    source: str
    started_at: float
    duration_ms: float = 0
    acted: bool = False


def _part(acted: bool) -> str:
    return "acted" if acted else "other"


def _count(db: sqlite3.Connection, part: str, count: int, size: int) -> None:
    db.execute(
        """INSERT INTO record_sizes VALUES (?1, ?2, ?3)
           ON CONFLICT (part) DO UPDATE SET count = count + ?2, bytes = bytes + ?3""",
        (part, count, size),
    )


def save(
    db: sqlite3.Connection,
    attempt: AttemptRecord,
    actions: bytes,
    long_arguments: dict[int, payloads.Parts],
    outcome: bytes | None = None,
    *,
    in_log: bool = False,
) -> None:
    """Add a batch of actions to the attempt's row, and its outcome once it has one."""
    size = len(actions) + len(outcome or b"")
    found = db.execute(
        """UPDATE attempts SET bytes = bytes + ?, outcome = ?, in_log = ?, duration_ms = ?
           WHERE token = ? RETURNING id""",
        (size, outcome, in_log, attempt.duration_ms, attempt.token),
    ).fetchall()
    if found:
        key = found[0][0]
    else:
        size += len(attempt.source)
        who = attempt.token, attempt.kind, attempt.session, attempt.position
        what = attempt.acted, in_log, size, attempt.started_at, attempt.duration_ms, attempt.source, outcome
        key = db.execute(f"INSERT INTO attempts VALUES (NULL{', ?' * 11})", (*who, *what)).lastrowid
    _count(db, _part(attempt.acted), not found, size)
    if actions:
        db.execute("INSERT INTO actions VALUES (NULL, ?, ?)", (key, actions))
    for seq, parts in long_arguments.items():
        one = {payloads.VALUE: parts}
        row = key, seq, payloads.size(one), payloads.store(db, one)
        db.execute("INSERT INTO long_arguments VALUES (NULL, ?, ?, ?, ?)", row)
        _count(db, "arguments", 1, row[2])


def prune(db: sqlite3.Connection, limits: Limits) -> None:
    """The record must never fill the workspace. The newest attempt of each part stays, however large."""
    half = min(limits.max_history_bytes, limits.max_workspace_bytes // 4) // 2
    other_bytes = min(MAX_OTHER_BYTES, limits.max_workspace_bytes // 4)
    for part, count, size in db.execute("SELECT * FROM record_sizes").fetchall():
        if part == "arguments":
            while size > half and (freed := _delete_arguments(db, _OLDEST_ARGUMENTS)):
                size -= freed
            continue
        most, most_bytes = (count, half) if part == "acted" else (limits.max_attempts, other_bytes)
        while count > 1 and (count > most or size > most_bytes):
            if not (freed := _delete(db, _OLDEST_ATTEMPT, part == "acted")):
                break  # the sizes came with an import, and are wrong
            count, size = count - 1, size - freed


def _delete(db: sqlite3.Connection, condition: str, *parameters: object) -> int:
    rows = db.execute(
        f"DELETE FROM attempts WHERE {condition} RETURNING id, acted, bytes", parameters
    ).fetchall()
    for key, acted, size in rows:
        db.execute("DELETE FROM actions WHERE attempt = ?", (key,))
        _delete_arguments(db, "attempt = ?", key)
        _count(db, _part(acted), -1, -size)
    return sum(size for _, _, size in rows)


def _delete_arguments(db: sqlite3.Connection, condition: str, *parameters: object) -> int:
    query = f"DELETE FROM long_arguments WHERE {condition} RETURNING parts, bytes"
    rows = db.execute(query, parameters).fetchall()
    for parts, size in rows:
        chunks.release(db, payloads.references(parts))
        _count(db, "arguments", -1, -size)
    return sum(size for _, size in rows)


def delete_session(db: sqlite3.Connection, session: str) -> None:
    _delete(db, "session = ?", session)


def actions_of(db: sqlite3.Connection, token: str) -> list[records.Action]:
    query = (
        """SELECT batch FROM actions WHERE attempt = (SELECT id FROM attempts WHERE token = ?) ORDER BY id"""
    )
    batches = db.execute(query, (token,))
    return list({each.seq: each for (batch,) in batches for each in records.decode_actions(batch)}.values())


def whole(db: sqlite3.Connection, token: str, action: records.Action, most_bytes: float) -> records.Action:
    """The action with all of its arguments, if those are still kept and are no larger than `most_bytes`."""
    query = """SELECT parts FROM long_arguments
               WHERE attempt = (SELECT id FROM attempts WHERE token = ?) AND seq = ? AND bytes <= ?"""
    row = None if action.whole else db.execute(query, (token, action.seq, most_bytes)).fetchone()
    if row is None:
        return action
    return records.Action(
        action.seq, action.target, payloads.value(db, row[0]), True, action.answer, action.error
    )


def outcome_of(stored: bytes | None, position: int, actions: list[records.Action]) -> records.Outcome:
    if stored is not None:
        return records.decode(stored, type=records.Outcome)
    listed = "".join(f"\n  {describe.action(each)}" for each in actions[:MAX_LISTED_CALLS])
    more = f"\n  and {len(actions) - MAX_LISTED_CALLS} more" if len(actions) > MAX_LISTED_CALLS else ""
    message = (
        "A crash cut this cell off. It is not in the log, and was not run again. "
        f"These calls had been started, and later ones may have been:{listed}{more}"
    )
    return records.Outcome(
        error=records.CellError("interrupted", message), execution_count=max(position - 1, 0)
    )
