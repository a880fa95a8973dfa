-- A workspace's file is its compacted copy, plus the commits after that.
ALTER TABLE workspaces
    ADD stamp bytea NOT NULL DEFAULT '',  -- identifies the last commit, and all before it
    ADD copy text,  -- the name of the copy's manifest in the bucket
    ADD copy_position bigint NOT NULL DEFAULT 0,
    ADD tidier text,  -- the daemon that is compacting it
    ADD tidy_at timestamptz;  -- when to compact it and collect its objects. Null if there is nothing to do

CREATE INDEX workspaces_to_tidy ON workspaces (tidy_at) WHERE tidy_at IS NOT NULL;

CREATE TABLE commits (
    workspace text NOT NULL REFERENCES workspaces (id) ON DELETE CASCADE,
    position bigint NOT NULL,
    stamp bytea NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (workspace, position)
) WITH (toast_tuple_target = 8160);

ALTER TABLE commits ALTER body SET STORAGE EXTERNAL;  -- it is compressed already
