"""The timers to cancel when one log takes the place of another, by a rewind, a restore or an earlier fork.

If a timer sent an email in a cell that is then cut, the timer is pending again in what is left. So if the
part that was left behind acted at all, each timer that fired in it is cancelled.
"""

import bisect
import sqlite3
import time
from collections.abc import Container, Iterator

from computerd.protocol import records
from computerd.store import branches, log
from computerd.store.branches import CELLS_IN_SPAN, TICKS_IN_SPAN, Point


def cancel_in_fork(db: sqlite3.Connection, fork: str, origin: int, at: Point) -> None:
    """`fork` has just been made of the log of the branch `origin`, up to `at`."""
    _cancel(db, fork, at.cells, _effects_beyond(db, origin, at), with_inherited=True)


def cancel_in_backup(db: sqlite3.Connection, backup: str, other: str) -> None:
    """In `backup`, cancel the timers that fired in `other` after the two logs parted.

    Both are backups of one session. A cancellation that `other` only inherited from a third log is left out.
    That log is either `backup` itself, in which the timer may go on, or is compared with `backup` too.
    """
    ours, theirs = branches.of_session(db, backup), branches.of_session(db, other)
    shared = _shared_cells(db, ours, theirs)
    query = f"SELECT started_at FROM ticks WHERE {TICKS_IN_SPAN}"
    our_ticks = {at for span in branches.ticks_after(db, ours, shared) for (at,) in db.execute(query, span)}
    _cancel(db, backup, shared, _effects_beyond(db, theirs, Point(shared), our_ticks), with_inherited=False)


def _cancel(
    db: sqlite3.Connection,
    session: str,
    shared: int,
    undone: Iterator[tuple[records.Effect, str]],
    *,
    with_inherited: bool,
) -> None:
    timers: set[int] = set()
    acted = False
    for effect, attempt in undone if shared else ():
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
    """How many first cells two logs have in common.

    The branches alone cannot tell, since an upgrade copies cells, as the forks of format 2 did. But copies of
    a cell have the same start time, and logs that share a cell share all before it.
    """

    def differs(position: int) -> bool:
        ours, theirs = (log.cell_at(db, branch, position, "started_at") for branch in (one, other))
        return bool(ours != theirs)

    most = min(branches.end(db, one).cells, branches.end(db, other).cells)
    least, step = most, 1
    while least and differs(least):  # most backups part near their ends
        most, least, step = least - 1, max(least - step, 0), 2 * step
    return least + bisect.bisect_left(range(least + 1, most + 1), True, key=differs)


def _effects_beyond(
    db: sqlite3.Connection, branch: int, after: Point, known_ticks: Container[float] = ()
) -> Iterator[tuple[records.Effect, str]]:
    """Each with the token of its attempt. Ticks that started at the times in `known_ticks` are left out."""
    query = f"""SELECT effects, attempt, NULL FROM cells WHERE {CELLS_IN_SPAN} AND length(effects)
                UNION ALL SELECT effects, attempt, started_at FROM ticks WHERE {TICKS_IN_SPAN}"""
    for span in branches.spans(db, branch, after):
        for encoded, attempt, tick in db.execute(query, span):
            try:
                effects = [] if tick in known_ticks else records.decode_effects(encoded)
            except records.Malformed:  # a rewind is the way out of such damage
                continue
            for effect in effects:
                yield effect, attempt
