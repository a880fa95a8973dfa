"""Small work is tried on the loop's thread, for as long as it is quick."""

import sqlite3
import time
from typing import Any

QUICK_SECONDS = 0.001


class NotQuick(Exception):
    pass


class Hurried:
    """The connection as work sees it on the loop's thread: it refuses statements once time is up."""

    __slots__ = ("_db", "_until")

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._until = time.monotonic() + QUICK_SECONDS

    def execute(self, statement: str, parameters: Any = ()) -> sqlite3.Cursor:
        if time.monotonic() > self._until:
            raise NotQuick
        return self._db.execute(statement, parameters)

    def executemany(self, statement: str, rows: Any) -> sqlite3.Cursor:
        if time.monotonic() > self._until:
            raise NotQuick
        return self._db.executemany(statement, rows)


def leave_loop(db: object) -> None:
    """For work that is about to wait for a disk. If it is on the loop, it starts again on the thread."""
    if isinstance(db, Hurried):
        raise NotQuick
