"""A session's cells and failed attempts, a page at a time, for people and tools."""

import sqlite3
from dataclasses import dataclass

from computerd.protocol import describe, records
from computerd.store import attempts, log

DEFAULT_CELLS = 100
PAGE_BYTES = 8 << 20
MAX_EFFECTS = 1000
MAX_ATTEMPT_BYTES = 4 << 20  # at one position


@dataclass(slots=True)
class Entry:
    position: int
    source: str
    outcome: records.Outcome
    effects: list[tuple[str, str]]
    started_at: float
    duration_ms: float

    def size(self) -> int:
        return (
            len(self.source) + len(records.encode((self.outcome, self.effects))) + 32 * len(self.outcome.logs)
        )


def page(
    db: sqlite3.Connection, session: str, start: int, limit: int, running: set[str]
) -> tuple[list[Entry], int]:
    """The entries, and the start of the next page or 0. `running` holds the tokens of live attempts."""
    first, cells = log.first_id(db, session) or 0, log.tip(db, session).cells
    start = min(max(start, 1), log.POSITIONS)
    failed: dict[int, list[int]] = {}
    query = """SELECT min(position, ?), id, token, outcome IS NOT NULL FROM attempts
               WHERE session = ? AND position >= ?"""
    for position, attempt, token, finished in db.execute(query, (cells + 1, session, start)):
        if finished or token not in running:
            failed.setdefault(position, []).append(attempt)

    entries: list[Entry] = []
    size = 0
    for position in range(start, cells + 2):
        group = _attempts(db, failed.get(position, []))
        if position <= cells:
            group.append(_cell(db, first + position))
        size += sum(entry.size() for entry in group)
        full = position <= cells and position - start >= (limit or DEFAULT_CELLS)
        if entries and (full or size > PAGE_BYTES):
            return entries, position
        entries += group
    return entries, 0


def _cell(db: sqlite3.Connection, key: int) -> Entry:
    query = (
        "SELECT position, source, outcome, payloads, effects, started_at, duration_ms FROM cells WHERE id = ?"
    )
    position, source, outcome, long_values, effects, *times = db.execute(query, (key,)).fetchone()
    try:
        described = _described(records.decode_effects(effects) if effects else [])
    except records.Malformed:
        described = [("unreadable", "")]
    return Entry(position, source, log.outcome_of(db, outcome, long_values), described, *times)


def _attempts(db: sqlite3.Connection, keys: list[int]) -> list[Entry]:
    """The newest that fit."""
    entries: list[Entry] = []
    size = 0
    for key in reversed(keys):
        query = "SELECT position, source, outcome, started_at, duration_ms FROM attempts WHERE id = ?"
        position, source, stored, *times = db.execute(query, (key,)).fetchone()
        outcome = attempts.outcome_of(db, key, position, stored)
        entries.append(Entry(position, source, outcome, _described(attempts.effects_of(db, key)), *times))
        size += entries[-1].size()
        if size > MAX_ATTEMPT_BYTES:
            break
    return entries[::-1]


def _described(effects: list[records.Effect]) -> list[tuple[str, str]]:
    more = [("more", f"{len(effects) - MAX_EFFECTS} effects")] if len(effects) > MAX_EFFECTS else []
    return [(describe.kind(effect), describe.detail(effect)) for effect in effects[:MAX_EFFECTS]] + more
