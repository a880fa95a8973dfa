-- Sessions, and the record of what ran in them. docs/storage.md describes the blobs.

CREATE TABLE runtimes (
    id                INTEGER PRIMARY KEY,
    version           INTEGER NOT NULL,  -- the runtime. All the cells of a session have the same
    fingerprint       TEXT NOT NULL,     -- the release and the host, to explain a divergence
    compiler          TEXT NOT NULL,     -- what the cells' bytecode is good for
    math              TEXT NOT NULL,     -- what the host's Math functions gave. Empty if that is unknown
    max_payload_bytes INTEGER NOT NULL,  -- the limits that guest code can notice
    max_log_bytes     INTEGER NOT NULL
);

CREATE TABLE sessions (
    id        INTEGER PRIMARY KEY,  -- that of its branch
    name      TEXT NOT NULL UNIQUE,
    backup_of TEXT,    -- the session whose rewind left this one
    set_aside INTEGER  -- orders backups
);

-- The part of a log that one session appended, and where the rest is. See branches.py.
CREATE TABLE branches (
    id        INTEGER PRIMARY KEY,
    parent    INTEGER NOT NULL,  -- holds the entry after which this one starts, or is 0
    cells     INTEGER NOT NULL,  -- the point at which it starts
    ticks     INTEGER NOT NULL,
    depth     INTEGER NOT NULL,  -- from 1
    jump      INTEGER NOT NULL,  -- the parent or an earlier ancestor, or 0
    inherited INTEGER NOT NULL,  -- so many of its log's first cells ran in the session that it was forked from
    listed_as TEXT,              -- once its session is deleted, the one under which the history lists its cells
    CHECK (0 <= jump AND jump <= parent AND parent < id AND id < 0x80000000)  -- so every walk upwards ends
);
CREATE INDEX branches_by_parent ON branches (parent, cells, ticks);

-- The key holds both branch and position, so a commit touches one page and replay reads ranges.
CREATE TABLE cells (
    id          INTEGER PRIMARY KEY,
    session     INTEGER AS (id >> 32),         -- the id of the session that appended it, and so of its branch
    position    INTEGER AS (id & 0xffffffff),  -- from 1
    runtime     INTEGER NOT NULL,
    log_bytes   INTEGER NOT NULL,  -- what max_session_bytes counts, up to and including this cell
    started_at  REAL NOT NULL,
    duration_ms REAL NOT NULL,
    attempt     BLOB,              -- its token if it acted, else ''. NULL if it is from format 1
    digest      BLOB NOT NULL,     -- of the value
    payloads    BLOB,              -- long answers and a long value, as chunks
    effects     BLOB NOT NULL,
    compiled    BLOB,              -- a cache, good for its runtime's `compiler` only
    source      TEXT NOT NULL,
    outcome     BLOB NOT NULL
);
CREATE INDEX cells_by_time ON cells (started_at);

-- What happened to a session's timers between two cells: they fired, or were cancelled.
CREATE TABLE ticks (
    cell        INTEGER NOT NULL,  -- its own branch << 32, plus the position of the cell before it
    number      INTEGER NOT NULL,  -- from 1 after each cell
    runtime     INTEGER NOT NULL,
    log_bytes   INTEGER NOT NULL,
    started_at  REAL NOT NULL,
    duration_ms REAL NOT NULL,
    attempt     TEXT NOT NULL,     -- the token of the one that acted or failed, else ''
    payloads    BLOB,
    effects     BLOB NOT NULL,
    PRIMARY KEY (cell, number)
);

-- Every execution that acted or failed, and every script.
CREATE TABLE attempts (
    id          INTEGER PRIMARY KEY,
    token       TEXT NOT NULL UNIQUE,
    kind        TEXT NOT NULL,     -- 'cell', 'timers', 'script' or 'command'
    session     TEXT NOT NULL,     -- empty for a script
    position    INTEGER NOT NULL,  -- of the cell that it was to be, or was to come before
    in_log      INTEGER NOT NULL,  -- it became a cell or a tick
    recent      INTEGER NOT NULL,  -- 1 if it did not, and its outcome is whole. 2 while it waits
    bytes       INTEGER NOT NULL,  -- with its actions, but not their long arguments
    started_at  REAL NOT NULL,
    duration_ms REAL NOT NULL,
    source      TEXT NOT NULL,
    outcome     BLOB               -- NULL while it runs; so, after a crash, it was interrupted
);
CREATE INDEX attempts_by_time ON attempts (started_at);
CREATE INDEX attempts_by_age ON attempts (recent);
CREATE INDEX attempts_not_in_log ON attempts (session, position) WHERE NOT in_log;

-- An attempt's writes and outside calls, a batch to a row. A later batch may repeat one, with its answer.
CREATE TABLE actions (
    id      INTEGER PRIMARY KEY,
    attempt INTEGER NOT NULL,
    batch   BLOB NOT NULL
);
CREATE INDEX actions_by_attempt ON actions (attempt);

CREATE TABLE long_arguments (
    id      INTEGER PRIMARY KEY,
    attempt INTEGER NOT NULL,
    seq     INTEGER NOT NULL,
    bytes   INTEGER NOT NULL,
    parts   BLOB NOT NULL,  -- as in cells.payloads
    UNIQUE (attempt, seq)
);

-- Cells that wait. Their attempts have their source and their output so far.
CREATE TABLE parked (
    token    TEXT NOT NULL UNIQUE,
    session  TEXT UNIQUE,       -- NULL while it runs again; so, after a crash, it was interrupted
    runtime  INTEGER NOT NULL,  -- the version
    timers   BLOB NOT NULL,     -- older ones that fired in it, which are cancelled unless it enters the log
    payloads BLOB,              -- as in cells.payloads
    progress BLOB NOT NULL      -- its effects so far, and what else it needs to go on
);

-- The calls that have waited. A row goes with its attempt.
CREATE TABLE waits (
    id             INTEGER PRIMARY KEY,
    token          TEXT NOT NULL,
    seq            INTEGER NOT NULL,
    call_id        TEXT NOT NULL,     -- by which it is answered
    needs_approval INTEGER NOT NULL,  -- else its function raised Wait
    since          REAL NOT NULL,
    verdict        TEXT,              -- 'approved', 'denied', 'responded' or 'dropped'. NULL while it is pending
    answered_at    REAL,
    target         TEXT NOT NULL,
    reason         TEXT NOT NULL,
    shown          BLOB NOT NULL,     -- its arguments as an action has them
    args           BLOB NOT NULL      -- whole while it is pending, and then empty
);
CREATE INDEX waits_by_attempt ON waits (token);
CREATE INDEX waits_pending ON waits (id) WHERE verdict IS NULL;

-- How much there is of each part of the record that is pruned by age.
CREATE TABLE record_sizes (
    part  TEXT PRIMARY KEY,  -- 'recent' attempts, 'lasting' attempts, long 'arguments', or 'waiting' attempts
    count INTEGER NOT NULL,
    bytes INTEGER NOT NULL
) WITHOUT ROWID;

-- Every request id that has been used. A row goes only when its session is deleted.
CREATE TABLE requests (
    session     TEXT NOT NULL,  -- empty for a script
    id          BLOB NOT NULL,
    source_hash BLOB,           -- NULL where format 1 had not kept it
    input_hash  BLOB,           -- the same
    state       TEXT NOT NULL,  -- 'cell' if it became one, else 'attempt'
    token       TEXT NOT NULL,  -- of its attempt
    position    INTEGER NOT NULL,
    started_at  REAL NOT NULL,  -- tells its cell from another at that position
    PRIMARY KEY (session, id)
) WITHOUT ROWID;
