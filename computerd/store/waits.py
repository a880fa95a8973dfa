"""The calls that have waited, and what came of each. One is *pending* until it has a verdict.

Only a pending call keeps its arguments whole, credentials and all, since a person must see what they approve.
"""

import os
import sqlite3
import time
from datetime import UTC, datetime
from typing import Annotated, Literal, NamedTuple

import msgspec

from computerd.errors import ComputerdError
from computerd.protocol import describe, records, values
from computerd.store import attempts

PAGE_CALLS, PAGE_BYTES = 1000, 1 << 20
ROW_BYTES = 150  # apart from what is shown of the call
Verdict = Literal["approved", "denied", "responded", "dropped"]
IMPORTED = "This workspace was imported while the call waited. It may have been answered in the original."


class WaitingCall(NamedTuple):
    id: str  # as a host function's `current_call` gives it, unless the workspace has been imported
    seq: int
    target: str
    shown: bytes  # its arguments as an action has them
    needs_approval: bool  # else its function has run, and raised `Wait`
    reason: str
    since: float
    args: bytes


class Outline(NamedTuple):
    target: str
    shown: bytes
    size: int  # of its whole arguments


class Pending(NamedTuple):
    session: str
    call: WaitingCall


_CALL = "call_id, seq, target, shown, needs_approval, reason, since, args"
_Moment = Annotated[float, msgspec.Meta(ge=0, lt=1e11)]
_Stored = tuple[str, records.Count, str, bytes, int, str, _Moment, bytes]


def token_of(call_id: str) -> str:
    return call_id.partition(":")[0]


def add(db: sqlite3.Connection, token: str, calls: list[WaitingCall]) -> None:
    rows = [(token, *each) for each in calls]
    db.executemany(f"INSERT INTO waits (token, {_CALL}) VALUES (?{', ?' * 8})", rows)
    kept = sum(ROW_BYTES + len(each.target) + len(each.shown) + len(each.reason) for each in calls)
    attempts.add_bytes(db, token, kept)


def pending(db: sqlite3.Connection, session: str, after: int, running: set[str]) -> tuple[list[Pending], int]:
    """A page, and the `after` of the next or 0. `running` holds the tokens of live attempts."""
    source = "waits INDEXED BY waits_pending JOIN attempts USING (token) WHERE"
    if session:
        source = """attempts INDEXED BY attempts_not_in_log CROSS JOIN waits USING (token)
                    WHERE session = :session AND NOT in_log AND"""
    query = f"""SELECT waits.id, session, token, outcome IS NULL FROM {source}
                verdict IS NULL AND waits.id > :after ORDER BY waits.id LIMIT {PAGE_CALLS}"""
    rows = db.execute(query, {"session": session, "after": after}).fetchall()
    page: list[Pending] = []
    room = PAGE_BYTES
    for key, its_session, token, is_unfinished in rows:
        if token in running or not is_unfinished:
            call = WaitingCall(*db.execute(f"SELECT {_CALL} FROM waits WHERE id = ?", (key,)).fetchone())
            room -= len(call.args)
            if page and room < 0:
                return page, after
            page.append(Pending(its_session, call))
        after = key
    return page, after if len(rows) == PAGE_CALLS else 0


def find(db: sqlite3.Connection, call_id: str) -> Pending:
    """Raises ComputerdError unless it is pending."""
    query = f"""SELECT session, verdict, answered_at, {_CALL} FROM waits JOIN attempts USING (token)
                WHERE token = ? AND call_id = ? ORDER BY waits.id DESC LIMIT 1"""
    row = db.execute(query, (token_of(call_id), call_id)).fetchone()
    if row is None:
        raise ComputerdError("notFound", f"no call with the id {call_id[:100]!r} waits in this workspace")
    session, verdict, answered_at, *call = row
    if verdict:
        raise ComputerdError("notFound", f"the call no longer waits: it was {_ending(verdict, answered_at)}")
    return Pending(session, WaitingCall(*call))


def others(db: sqlite3.Connection, token: str, seq: int) -> dict[int, Outline]:
    """The attempt's other pending calls."""
    query = """SELECT seq, target, shown, length(args) FROM waits
               WHERE token = ? AND verdict IS NULL AND seq != ? ORDER BY id"""
    return {other: Outline(*outline) for other, *outline in db.execute(query, (token, seq))}


def settle(db: sqlite3.Connection, token: str, verdict: Verdict, seq: int | None = None) -> None:
    """That pending call, or all of the attempt's."""
    query = "SELECT id, reason FROM waits WHERE token = ? AND verdict IS NULL AND seq = ifnull(?, seq)"
    found, now = db.execute(query, (token, seq)).fetchall(), time.time()
    db.executemany(
        "UPDATE waits SET verdict = ?, answered_at = ?, reason = ?, args = x'' WHERE id = ?",
        [(verdict, now, describe.reason(reason), key) for key, reason in found],
    )


def mark_as_imported(db: sqlite3.Connection) -> None:
    """An approval that was meant for the original must not make the call here too."""
    db.execute(
        """UPDATE waits SET call_id = iif(needs_approval, token || ':' || seq || ':' || ?1, call_id),
               reason = iif(instr(reason, ?2), reason, trim(?2 || ' ' || reason)) WHERE verdict IS NULL""",
        (os.urandom(4).hex(), IMPORTED),
    )


def are_sound(db: sqlite3.Connection) -> bool:
    """Whether rows that came from elsewhere can be read."""
    query = f"SELECT answered_at, verdict, {_CALL} FROM waits"
    for answered_at, verdict, *call in db.execute(query):
        try:
            waited = msgspec.convert(call, _Stored)
            msgspec.convert((verdict, answered_at), tuple[Verdict, _Moment] if verdict else tuple[None, None])
            if not verdict and type(values.unpack(waited[-1])) is not list:
                return False
        except ValueError:
            return False
    return True


def described(db: sqlite3.Connection, token: str, most: int) -> dict[int, list[tuple[str, str]]]:
    """For the history: by call, its waits and their answers."""
    query = """SELECT seq, target, shown, needs_approval, reason, verdict, answered_at FROM waits
               WHERE token = ? ORDER BY id LIMIT ?"""
    found: dict[int, list[tuple[str, str]]] = {}
    for seq, target, shown, needs_approval, reason, verdict, answered_at in db.execute(query, (token, most)):
        call = describe.call(target, shown, describe.MAX_CHARACTERS)
        wanted = f"{'approval of' if needs_approval else 'the answer to'} {call}"
        lines = found.setdefault(seq, [])
        lines.append(("wait", f"for {wanted}: {describe.reason(reason)}" if reason else f"for {wanted}"))
        if verdict:
            lines.append(("answer", f"{target} was {_ending(verdict, answered_at)}"))
    return found


def _ending(verdict: Verdict, at: float) -> str:
    done = {"responded": "given its value", "dropped": "left unanswered when its cell ended"}
    return f"{done.get(verdict, verdict)} at {datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ}"
