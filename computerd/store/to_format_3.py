"""From format 2, whose cells all ran in what is now runtime 1."""

import sqlite3

_STATEMENTS = """
    ALTER TABLE runtimes RENAME TO old_runtimes;
    CREATE TABLE runtimes (
        id INTEGER PRIMARY KEY, version INTEGER NOT NULL, fingerprint TEXT NOT NULL, compiler TEXT NOT NULL,
        math TEXT NOT NULL, max_payload_bytes INTEGER NOT NULL, max_log_bytes INTEGER NOT NULL);
    INSERT INTO runtimes
        SELECT id, 1, fingerprint,
            iif(instr(fingerprint, ' quickjs-ng=0.18.0.2 '), 'quickjs-ng=0.18.0.2 transform=1', ''), '',
            max_payload_bytes, max_log_bytes
        FROM old_runtimes;
    DROP TABLE old_runtimes
"""


def migrate(db: sqlite3.Connection) -> None:
    for statement in _STATEMENTS.split(";"):
        db.execute(statement)
