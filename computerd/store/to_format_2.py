"""From format 1, which kept request ids in three tables, and cancelled timers only among its attempts."""

import sqlite3

from blake3 import blake3

from computerd.protocol import describe, records

# As format 2 has them, whatever schema.sql comes to say.
_TABLES = """
    CREATE TABLE ticks (
        cell INTEGER NOT NULL, number INTEGER NOT NULL, runtime INTEGER NOT NULL, log_bytes INTEGER NOT NULL,
        started_at REAL NOT NULL, duration_ms REAL NOT NULL, attempt TEXT NOT NULL, payloads BLOB,
        effects BLOB NOT NULL, PRIMARY KEY (cell, number));
    CREATE TABLE attempts (
        id INTEGER PRIMARY KEY, token TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, session TEXT NOT NULL,
        position INTEGER NOT NULL, in_log INTEGER NOT NULL, recent INTEGER NOT NULL, bytes INTEGER NOT NULL,
        started_at REAL NOT NULL, duration_ms REAL NOT NULL, source TEXT NOT NULL, outcome BLOB);
    CREATE TABLE actions (id INTEGER PRIMARY KEY, attempt INTEGER NOT NULL, batch BLOB NOT NULL);
    CREATE TABLE long_arguments (
        id INTEGER PRIMARY KEY, attempt INTEGER NOT NULL, seq INTEGER NOT NULL, bytes INTEGER NOT NULL,
        parts BLOB NOT NULL, UNIQUE (attempt, seq));
    CREATE TABLE record_sizes (part TEXT PRIMARY KEY, count INTEGER NOT NULL, bytes INTEGER NOT NULL)
        WITHOUT ROWID;
    CREATE TABLE requests (
        session TEXT NOT NULL, id BLOB NOT NULL, source_hash BLOB, input_hash BLOB, state TEXT NOT NULL,
        token TEXT NOT NULL, position INTEGER NOT NULL, started_at REAL NOT NULL, PRIMARY KEY (session, id))
        WITHOUT ROWID;
    ALTER TABLE sessions ADD COLUMN inherited INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX cells_by_time ON cells (started_at);
    CREATE INDEX attempts_by_time ON attempts (started_at);
    CREATE INDEX attempts_by_age ON attempts (recent);
    CREATE INDEX attempts_not_in_log ON attempts (session, position) WHERE NOT in_log;
    CREATE INDEX actions_by_attempt ON actions (attempt)
"""
_CLEAN_UP = """
    INSERT INTO record_sizes
        SELECT iif(recent, 'recent', 'lasting'), count(*), sum(bytes) FROM attempts GROUP BY recent;
    DROP TABLE old_attempts;
    DROP TABLE attempt_effects;
    DROP TABLE spent_requests;
    UPDATE cells SET request = NULL WHERE request IS NOT NULL;
    DROP INDEX cells_by_request;
    ALTER TABLE cells RENAME COLUMN request TO attempt
"""


def migrate(db: sqlite3.Connection) -> None:
    _run(db, f"DROP TRIGGER delete_attempt; ALTER TABLE attempts RENAME TO old_attempts; {_TABLES}")
    _move_requests(db)
    _move_attempts(db)
    _run(db, _CLEAN_UP)


def _run(db: sqlite3.Connection, statements: str) -> None:
    for statement in statements.split(";"):
        db.execute(statement)


def _move_requests(db: sqlite3.Connection) -> None:
    query = """SELECT request, NULL, 'attempt', '', 0, 0 FROM spent_requests
        UNION ALL SELECT request, source, 'attempt', token, position, started_at FROM old_attempts
            WHERE request IS NOT NULL
        UNION ALL SELECT request, source, 'cell', '', position, started_at FROM cells
            WHERE request IS NOT NULL"""
    for request, source, *rest in db.execute(query):
        session, _, request_id = request.partition(b"\0")
        source_hash = None if source is None else blake3(source.encode()).digest(16)
        row = session.decode(), request_id, source_hash, *rest
        db.execute("INSERT OR REPLACE INTO requests VALUES (?, ?, ?, NULL, ?, ?, ?, ?)", row)


def _move_attempts(db: sqlite3.Connection) -> None:
    query = "SELECT id, token, session, position, started_at FROM old_attempts ORDER BY id"
    for key, token, session, position, started_at in db.execute(query).fetchall():
        batches = db.execute("SELECT effects FROM attempt_effects WHERE attempt = ? ORDER BY id", (key,))
        effects = [effect for (batch,) in batches for effect in records.decode_effects(batch)]
        actions = describe.actions_among(effects)
        batch = records.encode(actions) if actions else b""
        db.execute(
            """INSERT INTO attempts
               SELECT id, token, iif(session = '', 'script', 'cell'), session, position, 0, outcome NOT NULL,
                   ? + length(source) + ifnull(length(outcome), 0), started_at, duration_ms, source, outcome
               FROM old_attempts WHERE id = ?""",
            (len(batch), key),
        )
        if actions:
            db.execute("INSERT INTO actions VALUES (NULL, ?, ?)", (key, batch))
        if timers := [each.timer for each in effects if isinstance(each, records.Leftover | records.Fired)]:
            cancelled = records.encode([records.Cancelled(timers, position - 1)])
            db.execute(_CANCEL, (session, position - 1, started_at, token, cancelled))


# In every log that ends with the cell before the attempt: its session's, and the forks and backups of that.
_CANCEL = """
    INSERT INTO ticks
    SELECT id, 1 + (SELECT count(*) FROM ticks WHERE cell = cells.id), runtime, log_bytes, ?3, 0, ?4, NULL, ?5
    FROM cells WHERE NOT EXISTS (SELECT 1 FROM cells AS next WHERE next.id = cells.id + 1) AND started_at = (
        SELECT max(before.started_at) FROM sessions
        JOIN cells AS before ON before.id = (sessions.id << 32) + ?2
        WHERE ?1 IN (name, backup_of) AND before.started_at <= ?3)
"""
