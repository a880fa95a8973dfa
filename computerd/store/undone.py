"""The timers to cancel when one log takes the place of another, by a rewind, a restore or an earlier fork.

If a timer sent an email in a cell that is then cut, the timer is pending again in what is left. So if the
part that was left behind acted at all, each timer that fired in it is cancelled.
"""

import sqlite3
import time
from collections.abc import Iterator

from computerd.protocol import records
from computerd.store import log


def cancel_in_copy(db: sqlite3.Connection, copy: str, origin: str) -> None:
    """`copy` has just been made of the first part of `origin`."""
    _cancel(db, copy, origin, with_inherited=True)


def cancel_in_backup(db: sqlite3.Connection, backup: str, other: str) -> None:
    """Both are backups of one session.

    A cancellation that `other` has only from a third log is left out. That log is either `backup` itself, in
    which the timer may go on, or is compared with `backup` too.
    """
    _cancel(db, backup, other, with_inherited=False)


def _cancel(db: sqlite3.Connection, session: str, undone: str, *, with_inherited: bool) -> None:
    ours, theirs = log.first_id(db, session) or 0, log.first_id(db, undone) or 0
    shared = _shared_cells(db, ours, theirs)
    timers: set[int] = set()
    acted = False
    for effect, attempt in _effects_beyond(db, theirs, ours, shared) if shared else ():
        if isinstance(effect, records.Called):
            acted = acted or records.acts(effect.target)
        elif isinstance(effect, records.Fired | records.Leftover | records.Dropped):
            timers.add(effect.timer)
            acted = acted or isinstance(effect, records.Dropped)
        elif isinstance(effect, records.Cancelled) and (attempt or with_inherited):
            timers.update(effect.timers)
            acted = True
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
