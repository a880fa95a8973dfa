"""The timers to cancel when one log takes the place of another, by a rewind, a restore or an earlier fork.

If a timer sent an email in a cell that is then cut, the timer is pending again in what is left. So if the
part that was left behind acted at all, each timer that fired in it is cancelled.
"""

import sqlite3
import time
from collections.abc import Iterator

from computerd.protocol import records
from computerd.store import log


def cancel_timers(db: sqlite3.Connection, session: str, *, undone: str) -> None:
    """`session` goes on from where `undone` once was."""
    ours, theirs = log.first_id(db, session) or 0, log.first_id(db, undone) or 0
    shared = _shared_cells(db, ours, theirs)
    if not shared:
        return
    fired_here = {
        effect.timer
        for effect, _ in _effects_beyond(db, ours, theirs, shared)
        if isinstance(effect, records.Fired | records.Leftover)
    }
    timers: set[int] = set()
    acted = False
    for effect, attempt in _effects_beyond(db, theirs, ours, shared):
        if isinstance(effect, records.Called):
            acted = acted or records.acts(effect.target)
        elif isinstance(effect, records.Fired | records.Leftover | records.Dropped):
            timers.add(effect.timer)
            acted = acted or isinstance(effect, records.Dropped)
        elif isinstance(effect, records.Cancelled):
            # A rewind cancels timers for having fired in its backup. They go on if that is restored.
            cancelled = set(effect.timers) if attempt else set(effect.timers) - fired_here
            timers |= cancelled
            acted = acted or bool(cancelled)
    if acted and timers:
        log.cancel_timers(db, session, records.Cancelled(sorted(timers), shared), time.time())


def _shared_cells(db: sqlite3.Connection, one: int, other: int) -> int:
    """Copies of a cell started at the same moment, and logs that share a cell share all before it."""
    query = """SELECT mine.position
               FROM cells AS mine CROSS JOIN cells AS copy ON copy.id = ?2 + mine.position
               WHERE mine.id BETWEEN ?1 AND ?1 + 0xffffffff AND copy.started_at = mine.started_at
               ORDER BY mine.id DESC LIMIT 1"""
    row = db.execute(query, (one, other)).fetchone()
    return row[0] if row else 0


def _effects_beyond(
    db: sqlite3.Connection, first: int, other: int, shared: int
) -> Iterator[tuple[records.Effect, str]]:
    """Those of one log that the other lacks, each with the token of its attempt."""
    query = """SELECT effects, attempt FROM cells
               WHERE id > ?1 + ?3 AND id <= ?1 + 0xffffffff AND length(effects)
               UNION ALL SELECT effects, attempt FROM ticks WHERE cell BETWEEN ?1 + ?3 AND ?1 + 0xffffffff
                   AND started_at NOT IN (SELECT started_at FROM ticks WHERE cell = ?2 + ?3)"""
    for encoded, attempt in db.execute(query, (first, other, shared)):
        try:
            effects = records.decode_effects(encoded)
        except records.Malformed:  # a rewind is the way out of such damage
            continue
        for effect in effects:
            yield effect, attempt
