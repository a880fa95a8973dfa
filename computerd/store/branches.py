"""How logs share their history. This is the one place that knows which row holds which part of a log.

Each session appends to a branch of its own, which has the session's id. A branch starts at a point in its
parent: its log is the parent's up to that point, and then its own rows. So a fork is one new row here.
A branch outlives its session for as long as others start in it.
"""

import sqlite3
from typing import NamedTuple

POSITIONS = 1 << 32
CELLS_IN_SPAN = "id > :first + :after_cells AND id <= :first + :until_cells"
TICKS_IN_SPAN = """(cell, number) > (:first + :after_cells, :after_ticks)
    AND (cell, number) <= (:first + :until_cells, :until_ticks)"""
Span = dict[str, int]  # the parameters of those two. `first` is the key that position 0 would have


class Point(NamedTuple):
    """A place in a log: after so many cells, and so many ticks since the last of those."""

    cells: int = 0
    ticks: int = 0


START, END = Point(), Point(POSITIONS - 1, POSITIONS)


def of_session(db: sqlite3.Connection, session: str) -> int:
    """0, whose log is empty, if there is no such session."""
    row = db.execute("SELECT id FROM sessions WHERE name = ?", (session,)).fetchone()
    return row[0] if row else 0


def _owner(db: sqlite3.Connection, branch: int, point: Point) -> int:
    """The nearest branch on the way to the root that starts before `point`."""
    query = """SELECT iif((far.cells, far.ticks) >= (?2, ?3), far.id, own.parent)
               FROM branches AS own LEFT JOIN branches AS far ON far.id = own.jump
               WHERE own.id = ?1 AND (own.cells, own.ticks) >= (?2, ?3)"""
    while above := db.execute(query, (branch, *point)).fetchone():
        branch = above[0]
    return branch


def key(db: sqlite3.Connection, branch: int, point: Point) -> int:
    """The `cells.id`, or for a tick the `ticks.cell`, of the entry that ends at `point` in a branch's log."""
    return _owner(db, branch, point) * POSITIONS + point.cells


def _span(branch: int, after: Point, until: Point) -> Span:
    return {
        "first": branch * POSITIONS,
        "after_cells": after.cells,
        "after_ticks": after.ticks,
        "until_cells": until.cells,
        "until_ticks": until.ticks,
    }


def _origin(db: sqlite3.Connection, branch: int) -> tuple[int, Point]:
    row = db.execute("SELECT parent, cells, ticks FROM branches WHERE id = ?", (branch,)).fetchone()
    return (row[0], Point(row[1], row[2])) if row else (0, START)


def spans(db: sqlite3.Connection, branch: int, after: Point = START, until: Point = END) -> list[Span]:
    """The rows of a part of a branch's log, in order."""
    found, branch = [], _owner(db, branch, until)
    while after < until:
        parent, start = _origin(db, branch)
        found.append(_span(branch, max(after, start), until))
        branch, until = parent, start
    return found[::-1]


def ticks_after(db: sqlite3.Connection, branch: int, cells: int) -> list[Span]:
    return spans(db, branch, Point(cells), Point(cells, END.ticks))


def end(db: sqlite3.Connection, branch: int, most_cells: int = END.cells) -> Point:
    """How far a branch's log goes with at most so many cells, and the ticks that follow them."""
    branch = _owner(db, branch, Point(most_cells, END.ticks))
    first, (_, start) = branch * POSITIONS, _origin(db, branch)
    query = "SELECT position FROM cells WHERE id > ? AND id <= ? ORDER BY id DESC LIMIT 1"
    [cells] = db.execute(query, (first + start.cells, first + most_cells)).fetchone() or [start.cells]
    [(ticks,)] = db.execute("SELECT max(number) FROM ticks WHERE cell = ?", (first + cells,))
    return max(start, Point(cells, ticks or 0))


def _depth_and_jump(db: sqlite3.Connection, parent: int) -> tuple[int, int]:
    """The depth and the jump of a new child of `parent`.

    A jump is a shortcut to an ancestor. Two equal jumps join into one, so `_owner` takes log(depth) steps.
    """
    query = "SELECT depth, jump FROM branches WHERE id = ?"
    depth, near = db.execute(query, (parent,)).fetchone() or (0, 0)
    near_depth, far = db.execute(query, (near,)).fetchone() or (0, 0)
    far_depth, _ = db.execute(query, (far,)).fetchone() or (0, 0)
    return depth + 1, far if depth - near_depth == near_depth - far_depth else parent


def add(db: sqlite3.Connection, session: str, origin: int = 0, at: Point = START, inherited: int = 0) -> int:
    """Make a session whose log is that of the branch `origin`, up to `at`. Returns its branch."""
    parent = _owner(db, origin, at)
    row = parent, *at, *_depth_and_jump(db, parent), inherited
    branch = db.execute("INSERT INTO branches VALUES (NULL, ?, ?, ?, ?, ?, ?, NULL)", row).lastrowid or 0
    db.execute("INSERT INTO sessions (id, name) VALUES (?, ?)", (branch, session))
    return branch


_LAST_CHILD = "WHERE parent = ?1 ORDER BY cells DESC, ticks DESC LIMIT 1"


def remove(db: sqlite3.Connection, branch: int) -> list[Span]:
    """Remove the branch's session. Returns the rows that no log has any more, for the caller to delete."""
    db.execute(
        """UPDATE branches SET listed_as = (SELECT ifnull(backup_of, name) FROM sessions WHERE id = ?1)
           WHERE id = ?1""",
        (branch,),
    )
    db.execute("DELETE FROM sessions WHERE id = ?", (branch,))
    unused: list[Span] = []
    while branch and not db.execute("SELECT 1 FROM sessions WHERE id = ?", (branch,)).fetchone():
        if kept := db.execute(f"SELECT cells, ticks FROM branches {_LAST_CHILD}", (branch,)).fetchone():
            return [*unused, _span(branch, Point(*kept), END)]
        unused.append(_span(branch, START, END))
        parent, _ = _origin(db, branch)
        db.execute("DELETE FROM branches WHERE id = ?", (branch,))
        branch = parent
    return unused


def bequeath(db: sqlite3.Connection, session: str) -> None:
    """A session has been deleted, but forks keep some of its cells. List those under such a fork."""
    left = db.execute("SELECT id FROM branches WHERE listed_as = ? ORDER BY id DESC", (session,)).fetchall()
    heir = f"""SELECT coalesce(backup_of, name, listed_as)
               FROM branches LEFT JOIN sessions USING (id) {_LAST_CHILD}"""
    db.executemany(f"UPDATE branches SET listed_as = ({heir}) WHERE id = ?1", left)


def are_sound(db: sqlite3.Connection) -> bool:
    """Whether rows that came from elsewhere are a tree that `add` and `remove` could have made."""
    strays = """SELECT 1 FROM sessions WHERE id NOT IN (SELECT id FROM branches)
                UNION ALL SELECT 1 FROM cells WHERE session NOT IN (SELECT id FROM branches)
                UNION ALL SELECT 1 FROM ticks
                    WHERE cell >> 32 NOT IN (SELECT id FROM branches) OR typeof(number) != 'integer'"""
    if db.execute(strays).fetchone():
        return False
    query = """SELECT parent, cells, ticks, depth, jump, listed_as NOT NULL OR id IN (SELECT id FROM sessions)
               FROM branches ORDER BY id"""
    for row in db.execute(query):
        if not all(type(each) is int and 0 <= each < POSITIONS for each in row):
            return False
        parent, cells, ticks, depth, jump, has_name = row
        start = Point(cells, ticks)
        is_attached = _origin(db, parent)[1] < start <= end(db, parent, cells) if parent else start == START
        if not (has_name and is_attached and (depth, jump) == _depth_and_jump(db, parent)):
            return False
    return True
