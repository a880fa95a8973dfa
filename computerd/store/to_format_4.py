"""From format 3, in which no cell could wait. No row changes."""

import sqlite3

_STATEMENTS = """
    CREATE TABLE parked (
        token TEXT NOT NULL UNIQUE, session TEXT UNIQUE, runtime INTEGER NOT NULL, timers BLOB NOT NULL,
        payloads BLOB, progress BLOB NOT NULL);
    CREATE TABLE waits (
        id INTEGER PRIMARY KEY, token TEXT NOT NULL, seq INTEGER NOT NULL, call_id TEXT NOT NULL,
        needs_approval INTEGER NOT NULL, since REAL NOT NULL, verdict TEXT, answered_at REAL,
        target TEXT NOT NULL, reason TEXT NOT NULL, shown BLOB NOT NULL, args BLOB NOT NULL);
    CREATE INDEX waits_by_attempt ON waits (token);
    CREATE INDEX waits_pending ON waits (id) WHERE verdict IS NULL
"""


def migrate(db: sqlite3.Connection) -> None:
    for statement in _STATEMENTS.split(";"):
        db.execute(statement)
