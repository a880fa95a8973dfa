-- Bodies are kept apart from their counts, so that counting a holder never rewrites one.
CREATE TABLE chunk_bodies (
    id   INTEGER PRIMARY KEY,
    data BLOB NOT NULL
);

CREATE TABLE chunks (
    hash    BLOB PRIMARY KEY,  -- BLAKE3 of the body
    holders INTEGER NOT NULL,  -- uses by files and by effects
    body    INTEGER NOT NULL,  -- chunk_bodies.id
    logged  INTEGER NOT NULL DEFAULT 0  -- how many of the holders are cells and ticks
) WITHOUT ROWID;

CREATE TRIGGER collect_chunk AFTER UPDATE OF holders ON chunks WHEN new.holders <= 0
BEGIN
    DELETE FROM chunk_bodies WHERE id = new.body;
    DELETE FROM chunks WHERE hash = new.hash;
END;

-- Files, directories and symbolic links. `directory || name` is the real path, so finding a path is
-- one probe and a subtree is one range. A row with no directory is an upload or download under way.
CREATE TABLE nodes (
    id           INTEGER PRIMARY KEY,
    directory    TEXT,              -- ends in "/"; empty for the root, whose name is "/"
    name         TEXT NOT NULL,
    mode         INTEGER NOT NULL,  -- type and permission bits, as in stat(2)
    size         INTEGER NOT NULL,
    accessed_ms  REAL NOT NULL,
    modified_ms  REAL NOT NULL,
    changed_ms   REAL NOT NULL,
    created_ms   REAL NOT NULL,
    tail         BLOB NOT NULL DEFAULT x'',  -- hash of a file's last chunk if that is not a full one
    target       TEXT NOT NULL DEFAULT '',   -- of a symbolic link
    UNIQUE (directory, name)
);

-- The full chunks of each file, a row each, so that an append leaves the earlier ones alone.
CREATE TABLE extents (
    node     INTEGER NOT NULL,
    position INTEGER NOT NULL,  -- in chunks
    hash     BLOB NOT NULL,
    PRIMARY KEY (node, position)
) WITHOUT ROWID;

WITH
    clock (ms) AS (SELECT strftime('%s', 'now') * 1000.0),
    directories (directory, name, mode) AS (
        VALUES ('', '/', 0x41ed), ('/', 'workspace', 0x41ed), ('/', 'tmp', 0x43ff)  -- 0755, 0755, 1777
    )
INSERT INTO nodes (directory, name, mode, size, accessed_ms, modified_ms, changed_ms, created_ms)
SELECT directory, name, mode, 4096, ms, ms, ms, ms FROM directories, clock;
