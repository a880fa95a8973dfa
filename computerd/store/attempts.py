"""The record of what ran and what it did: attempts, their actions, and the long arguments of those.

It has three parts, each pruned oldest first within a budget of its own, so that neither a run of typos nor
a few huge writes can push out the record of a payment:

- `recent`: failed attempts and scripts, with their whole outcomes. Pruning moves one that acted to `lasting`.
- `lasting`: the other attempts that acted.
- `arguments`: the long arguments of both.

The attempt of a cell that waits is in a part of its own, which is never pruned.
"""

import math
import sqlite3
from dataclasses import dataclass
from typing import Literal

from computerd.config import Limits
from computerd.protocol import describe, records
from computerd.store import chunks, payloads

MAX_RECENT_BYTES = 256 << 20
MAX_LISTED_CALLS = 50
MAX_PARAMETERS = 10_000  # of one SQL statement
Kind = Literal["cell", "timers", "script", "command"]
_PARTS = "lasting", "recent", "waiting"  # by the column `recent`
WAITING = _PARTS.index("waiting")
_OLDEST = "SELECT min(id) FROM attempts WHERE recent = ?"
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
    waits: bool = False,
) -> None:
    """Add a batch of actions to the attempt's row, and its outcome once it has one."""
    size = len(actions) + len(outcome or b"")
    part = WAITING if waits else int(outcome is not None and not in_log)
    query = "SELECT id, recent, bytes, ifnull(length(outcome), 0) FROM attempts WHERE token = ?"
    if found := db.execute(query, (attempt.token,)).fetchone():
        key, old_part, old_size, old_outcome = found
        size += old_size - old_outcome
        _count(db, _part(old_part), -1, -old_size)
        if old_part == WAITING:
            key = _renew(db, key)
        db.execute(
            """UPDATE attempts SET in_log = ?, recent = ?, bytes = ?, duration_ms = ?, outcome = ?
               WHERE id = ?""",
            (in_log, part, size, attempt.duration_ms, outcome, key),
        )
    else:
        size += len(attempt.source)
        who = attempt.token, attempt.kind, attempt.session, attempt.position
        what = in_log, part, size, attempt.started_at, attempt.duration_ms, attempt.source, outcome
        key = db.execute(f"INSERT INTO attempts VALUES (NULL{', ?' * 11})", (*who, *what)).lastrowid
    _count(db, _PARTS[part], 1, size)
    if actions:
        db.execute("INSERT INTO actions VALUES (NULL, ?, ?)", (key, actions))
    for seq, parts in long_arguments.items():
        one = {payloads.VALUE: parts}
        row = key, seq, payloads.size(one), payloads.store(db, payloads.hashed(one), logged=False)
        db.execute("INSERT INTO long_arguments VALUES (NULL, ?, ?, ?, ?)", row)
        _count(db, "arguments", 1, row[2])


def _part(recent: object) -> str:
    """An imported row may hold anything in this column."""
    return "waiting" if recent == WAITING else _PARTS[bool(recent)]


def _renew(db: sqlite3.Connection, key: int) -> int:
    """Give the attempt the newest id. Else one that has waited long would be pruned as soon as it ended."""
    [(new,)] = db.execute("SELECT max(id) + 1 FROM attempts")
    for table, column in ("attempts", "id"), ("actions", "attempt"), ("long_arguments", "attempt"):
        db.execute(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", (new, key))
    return int(new)


def add_bytes(db: sqlite3.Connection, token: str, size: int) -> None:
    """Count more against a waiting attempt."""
    db.execute("UPDATE attempts SET bytes = bytes + ? WHERE token = ?", (size, token))
    _count(db, "waiting", 0, size)


def read(db: sqlite3.Connection, token: str) -> tuple[AttemptRecord, records.Outcome]:
    """A waiting attempt, and its outcome so far."""
    query = """SELECT outcome, kind, session, position, source, started_at, duration_ms FROM attempts
               WHERE token = ?"""
    outcome, *row = db.execute(query, (token,)).fetchone()
    attempt = AttemptRecord(token, *row)
    attempt.acted = True
    return attempt, records.decode(outcome, type=records.Outcome)


def prune(db: sqlite3.Connection, limits: Limits) -> None:
    """The record must never fill the workspace. The newest attempt of each part stays, however large."""
    quarter = limits.max_workspace_bytes // 4
    half = min(limits.max_history_bytes, quarter) // 2
    query = "SELECT 1 FROM record_sizes WHERE part = ? AND count > ? AND (count > ? OR bytes > ?)"
    for part, fewest, most, most_bytes, prune_oldest in (
        ("recent", 1, limits.max_attempts, min(MAX_RECENT_BYTES, quarter), _retire_oldest),
        ("lasting", 1, math.inf, half, lambda db: _delete(db, f"id = ({_OLDEST})", False)),
        ("arguments", 0, math.inf, half, lambda db: _delete_arguments(db, _OLDEST_ARGUMENTS)),
    ):
        # The sizes may have come with an import, and be wrong, so it also stops when nothing is left.
        while db.execute(query, (part, fewest, most, most_bytes)).fetchall() and prune_oldest(db):
            pass


def own_bytes(db: sqlite3.Connection) -> int:
    """The size of the pruned parts of the record, but for long arguments, whose chunks files may share."""
    query = "SELECT total(bytes) FROM record_sizes WHERE part IN ('recent', 'lasting')"
    return int(db.execute(query).fetchone()[0])


def make_way(db: sqlite3.Connection, free_bytes: int) -> bool:
    """Prune long arguments until they take no more than is free. Returns whether any were pruned.

    Otherwise they would keep the chunks of a deleted file, and a full workspace could not be cleaned.
    """
    query, pruned = "SELECT 1 FROM record_sizes WHERE part = 'arguments' AND count AND bytes > ?", False
    while db.execute(query, (free_bytes,)).fetchall() and _delete_arguments(db, _OLDEST_ARGUMENTS):
        pruned = True
    return pruned


def _retire_oldest(db: sqlite3.Connection) -> bool:
    """Delete the oldest recent attempt. If it acted, move it to `lasting` instead, with a short outcome."""
    query = f"""SELECT id, bytes, outcome FROM attempts
                WHERE id = ({_OLDEST}) AND (EXISTS (SELECT 1 FROM actions WHERE attempt = attempts.id)
                    OR EXISTS (SELECT 1 FROM waits WHERE token = attempts.token))"""
    acted = db.execute(query, (True,)).fetchone()
    if acted is None:
        return _delete(db, f"id = ({_OLDEST})", True)
    key, size, stored = acted
    outcome = records.decode(stored, type=records.Outcome)
    error = outcome.error and records.CellError(
        outcome.error.kind, outcome.error.message[:300], outcome.error.name
    )
    short = records.encode(records.Outcome(error=error, execution_count=outcome.execution_count))
    shorter = size - len(stored) + len(short)
    db.execute("UPDATE attempts SET recent = 0, bytes = ?, outcome = ? WHERE id = ?", (shorter, short, key))
    _count(db, "recent", -1, -size)
    _count(db, "lasting", 1, shorter)
    return True


def _delete(db: sqlite3.Connection, condition: str, *parameters: object) -> bool:
    rows = db.execute(
        f"DELETE FROM attempts WHERE {condition} RETURNING id, token, recent, bytes", parameters
    ).fetchall()
    for key, token, recent, size in rows:
        db.execute("DELETE FROM waits WHERE token = ?", (token,))
        db.execute("DELETE FROM actions WHERE attempt = ?", (key,))
        _delete_arguments(db, "attempt = ?", key)
        _count(db, _part(recent), -1, -size)
    return bool(rows)


def _delete_arguments(db: sqlite3.Connection, condition: str, *parameters: object) -> bool:
    query = f"DELETE FROM long_arguments WHERE {condition} RETURNING parts, bytes"
    rows = db.execute(query, parameters).fetchall()
    for parts, size in rows:
        chunks.release(db, payloads.references(parts))
        _count(db, "arguments", -1, -size)
    return bool(rows)


def delete_sessions(db: sqlite3.Connection, sessions: list[str]) -> None:
    """All at once, since no index leads from a session to all of its attempts."""
    for at in range(0, len(sessions), MAX_PARAMETERS):
        some = sessions[at : at + MAX_PARAMETERS]
        _delete(db, f"session IN ({', '.join('?' * len(some))})", *some)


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
    message = "A crash cut this cell off. It is not in the log, and was not run again."
    if actions:
        message += f" These calls had been started, and later ones may have been:{listed}{more}"
    return records.Outcome(
        error=records.CellError("interrupted", message), execution_count=max(position - 1, 0)
    )
