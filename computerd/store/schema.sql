-- Sessions and attempts. docs/storage.md describes the blobs.

CREATE TABLE runtimes (
    id                INTEGER PRIMARY KEY,
    fingerprint       TEXT NOT NULL,
    max_payload_bytes INTEGER NOT NULL,  -- the limits that guest code can notice
    max_log_bytes     INTEGER NOT NULL,
    UNIQUE (fingerprint, max_payload_bytes, max_log_bytes)
);

CREATE TABLE sessions (
    id        INTEGER PRIMARY KEY,
    name      TEXT NOT NULL UNIQUE,
    backup_of TEXT,    -- the session whose rewind left this one
    set_aside INTEGER  -- orders backups
);

-- The key holds both session and position, so a commit touches one page and replay reads one range.
CREATE TABLE cells (
    id          INTEGER PRIMARY KEY,
    session     INTEGER AS (id >> 32),
    position    INTEGER AS (id & 0xffffffff),  -- from 1
    runtime     INTEGER NOT NULL,
    log_bytes   INTEGER NOT NULL,  -- the session's size up to and including this cell
    started_at  REAL NOT NULL,
    duration_ms REAL NOT NULL,
    request     BLOB,              -- session name, NUL, request id
    digest      BLOB NOT NULL,     -- of the value
    payloads    BLOB,              -- long answers and a long value, as chunks
    effects     BLOB NOT NULL,
    compiled    BLOB,              -- a cache, good for `runtime` only
    source      TEXT NOT NULL,
    outcome     BLOB NOT NULL
);
CREATE UNIQUE INDEX cells_by_request ON cells (request) WHERE request IS NOT NULL;

-- Executions that are not cells: failed, cut off, still running, or scripts.
CREATE TABLE attempts (
    id          INTEGER PRIMARY KEY,
    token       TEXT NOT NULL UNIQUE,
    session     TEXT NOT NULL,  -- empty for a script
    position    INTEGER NOT NULL,
    all_bytes   INTEGER NOT NULL DEFAULT 0,  -- of all attempts ever, up to and including this one
    started_at  REAL NOT NULL,
    duration_ms REAL NOT NULL DEFAULT 0,
    request     BLOB,
    source      TEXT NOT NULL,
    outcome     BLOB  -- NULL while it runs; so, after a crash, it was interrupted
);
CREATE UNIQUE INDEX attempts_by_request ON attempts (request) WHERE request IS NOT NULL;

-- An attempt's writes and host calls, a batch to a row.
CREATE TABLE attempt_effects (
    id      INTEGER PRIMARY KEY,
    attempt INTEGER NOT NULL,
    effects BLOB NOT NULL
);
CREATE INDEX effects_by_attempt ON attempt_effects (attempt);

CREATE TRIGGER delete_attempt AFTER DELETE ON attempts
BEGIN
    DELETE FROM attempt_effects WHERE attempt = old.id;
END;

-- Requests whose attempts were pruned. They must still never run again.
CREATE TABLE spent_requests (
    request BLOB PRIMARY KEY
) WITHOUT ROWID;
