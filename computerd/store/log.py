"""The log of a session, which is its cells and the ticks between them: appending, and reading it back."""

import contextlib
import heapq
import sqlite3
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, NamedTuple

from blake3 import blake3

from computerd.errors import ComputerdError
from computerd.protocol import records
from computerd.store import branches, payloads, runtimes
from computerd.store.attempts import AttemptRecord
from computerd.store.branches import CELLS_IN_SPAN, POSITIONS, TICKS_IN_SPAN
from computerd.store.branches import Point as Point

PAGE_BYTES = 8 << 20
PAGE_MILLISECONDS = 500  # that its cells first took. Progress is reported between pages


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
    long_values: payloads.Hashed
    digest: bytes = b""
    compiled: bytes = b""
    outcome: bytes = b""

    def own_bytes(self) -> int:
        """Without its long values."""
        return len(self.attempt.source) + len(self.effects) + len(self.compiled) + len(self.outcome)


def cell_at(db: sqlite3.Connection, branch: int, position: int, columns: str) -> Any:
    """Those columns of a cell in a branch's log, or None."""
    key = branches.key(db, branch, Point(position))
    return db.execute(f"SELECT {columns} FROM cells WHERE id = ?", (key,)).fetchone()


def _tick_at(db: sqlite3.Connection, branch: int, point: Point, columns: str) -> Any:
    key = branches.key(db, branch, point), point.ticks
    return db.execute(f"SELECT {columns} FROM ticks WHERE cell = ? AND number = ?", key).fetchone()


def tip(db: sqlite3.Connection, session: str) -> Tip:
    branch = branches.of_session(db, session)
    point = branches.end(db, branch)
    cell = cell_at(db, branch, point.cells, "log_bytes, (SELECT version FROM runtimes WHERE id = runtime)")
    log_bytes, version = cell or (0, 0)
    if point.ticks and (tick := _tick_at(db, branch, point, "log_bytes")):
        log_bytes = tick[0]
    return Tip(point, log_bytes, version or 0)


def mark(db: sqlite3.Connection, session: str, point: Point) -> bytes | None:
    """The same in all logs that agree up to `point`, and in no other. None if the log has no such point.

    Only the entry at `point` is hashed. Its times make it unique, and what comes before it never changes.
    """
    branch = branches.of_session(db, session)
    rows = [cell_at(db, branch, point.cells, "runtime, started_at, duration_ms, effects, digest, source")]
    if point.ticks:
        rows.append(_tick_at(db, branch, point, "runtime, started_at, duration_ms, effects"))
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
    stored = payloads.store(db, entry.long_values, logged=True) if entry.long_values else None
    row: tuple[object, ...]
    if attempt.kind == "timers":
        statement, row = _APPEND_TICK, (*new_tip.point, *common, stored, entry.effects)
    else:
        own = entry.digest, stored, entry.effects, entry.compiled, attempt.source, entry.outcome
        statement, row = _APPEND_CELL, (new_tip.cells, *common, *own)
    row = (*row, attempt.session, *runtimes.columns(runtime))
    if not db.execute(statement, row).rowcount:  # the first entry of this session, or of this runtime
        if not branches.of_session(db, attempt.session):
            branches.add(db, attempt.session)
        runtimes.add(db, runtime)
        db.execute(statement, row)


def cancel_timers(
    db: sqlite3.Connection, session: str, cancelled: records.Cancelled, at: float, token: str = ""
) -> None:
    """Append a tick that cancels them. It runs no user's code, so any runtime will do for it."""
    branch, ((cells, ticks), log_bytes, _) = branches.of_session(db, session), tip(db, session)
    if runtime := cell_at(db, branch, cells, "runtime"):
        row = (
            branch * POSITIONS + cells,
            ticks + 1,
            *runtime,
            log_bytes,
            at,
            token,
            records.encode([cancelled]),
        )
        db.execute("INSERT INTO ticks VALUES (?, ?, ?, ?, ?, 0, ?, NULL, ?)", row)


def withdraw_cancellations(db: sqlite3.Connection, session: str, after: Point) -> None:
    """Delete the ticks that an attempt wrote in case it should fail. No fork can share them yet."""
    cell = branches.of_session(db, session) * POSITIONS + after.cells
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
    row = cell_at(db, branches.of_session(db, session), position, "started_at, outcome, payloads")
    return outcome_of(db, *row[1:]) if row and row[0] == started_at else None


def source(db: sqlite3.Connection, session: str, position: int) -> str:
    row = cell_at(db, branches.of_session(db, session), position % POSITIONS, "source")
    return row[0] if row else ""


_SAME_ENGINE = "instr(compiler, substr(:compiler, 1, instr(:compiler, ' '))) = 1"  # its first word
_REPLAYED_CELLS = f"""SELECT position, 0, runtime, duration_ms, payloads, iif(usable, '', source),
        iif(usable, compiled, x''), effects, digest
    FROM (SELECT *, compiled IS NOT NULL AND runtime IN (SELECT id FROM runtimes WHERE {_SAME_ENGINE})
          AS usable FROM cells) WHERE {CELLS_IN_SPAN} ORDER BY id"""
_REPLAYED_TICKS = f"""SELECT cell - :first, number, runtime, duration_ms, payloads, '', x'', effects, x''
    FROM ticks WHERE {TICKS_IN_SPAN} ORDER BY cell, number"""


def _replayed(
    db: sqlite3.Connection, spans: list[branches.Span], compiler: str | None
) -> Generator[Any, None, None]:
    for span in spans:
        with (
            contextlib.closing(db.execute(_REPLAYED_CELLS, {**span, "compiler": compiler})) as cells,
            contextlib.closing(db.execute(_REPLAYED_TICKS, span)) as ticks,
        ):
            yield from heapq.merge(cells, ticks)


class ReadPage(NamedTuple):
    encoded: bytes  # a records.Page
    reached: Point
    seconds: float  # that it first took
    late_answers: dict[int, payloads.Stored]  # of its only entry, if they are too large to go with it


def read_page(
    db: sqlite3.Connection, session: str, after: Point, until: Point, most: int, compiler: str | None
) -> ReadPage:
    """Up to `most` entries. A cell is given compiled if `compiler` has the same engine, else as source."""
    spans = branches.spans(
        db, branches.of_session(db, session), after, min(until, Point(after.cells + most + 1))
    )
    page: list[records.RecordedCell] = []
    late: dict[int, payloads.Stored] = {}
    (at_cell, at_tick), milliseconds, runtime, size = after, 0.0, 0, 0
    with contextlib.closing(_replayed(db, spans, compiler)) as rows:
        for cell, tick, its_runtime, duration_ms, long_values, text, compiled, effects, digest in rows:
            follows = (cell == at_cell and tick == at_tick + 1) if tick else cell == at_cell + 1
            if not follows or (page and its_runtime != runtime):
                break
            stored = payloads.replies(long_values) if long_values else {}
            if sum(map(payloads.most_bytes, stored.values())) > PAGE_BYTES:
                if page:
                    break
                late, stored = stored, {}
            replies = {seq: payloads.join(db, parts) for seq, parts in stored.items()}
            page.append(records.RecordedCell(text, compiled, effects, digest, replies or None, tick > 0))
            at_cell, at_tick, runtime = cell, tick, its_runtime
            milliseconds += duration_ms
            size += len(text) + len(compiled) + len(effects) + sum(map(len, replies.values()))
            if late or size > PAGE_BYTES or len(page) == most or milliseconds > PAGE_MILLISECONDS:
                break
    ran_under = runtimes.read(db, runtime)
    if not page or ran_under is None:
        raise ComputerdError("storage", f"the log is damaged: cell {after.cells + 1} is missing")
    encoded = records.encode(records.Page(after.cells, ran_under, page))
    return ReadPage(encoded, Point(at_cell, at_tick), milliseconds / 1000, late)
