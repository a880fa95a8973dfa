CREATE TABLE cluster (
    is_the_one boolean PRIMARY KEY DEFAULT true CHECK (is_the_one),
    version integer NOT NULL,            -- of these tables
    id text NOT NULL,
    storage text NOT NULL,               -- where the objects are
    secret text NOT NULL,                -- with which daemons authenticate each other
    address_seed bytea NOT NULL,         -- places every heap alike, so that images can travel
    deletions bigint NOT NULL DEFAULT 0  -- when it grows, each daemon looks through its cache
);

-- A daemon is alive for as long as it has a row. Another removes the row once it has expired.
CREATE TABLE daemons (
    id text PRIMARY KEY,                 -- new whenever it joins
    folder text NOT NULL,                -- the id of its state folder, which outlives it
    advertise text NOT NULL,
    renewed_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    steady_since timestamptz NOT NULL,   -- it has missed no heartbeat since
    is_stopping boolean NOT NULL DEFAULT false,
    is_unfit boolean NOT NULL DEFAULT false,  -- its disk or its way to the bucket has just failed
    workspaces integer NOT NULL DEFAULT 0
);

CREATE SEQUENCE epochs;

CREATE TABLE workspaces (
    id text PRIMARY KEY DEFAULT replace(gen_random_uuid()::text, '-', ''),
    name text COLLATE "C" NOT NULL UNIQUE,
    owner text,                          -- it is free unless this is in `daemons`
    folder text,                         -- of its latest owner, which may have it cached
    epoch bigint NOT NULL DEFAULT nextval('epochs'),
    position bigint NOT NULL DEFAULT 0,  -- of its last commit. At 0 the name is owned, but nothing exists
    bytes bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 70);

-- Workspaces whose objects have yet to be removed.
CREATE TABLE deleted (
    id text PRIMARY KEY,
    deleted_at timestamptz NOT NULL DEFAULT now(),
    due_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON deleted (due_at);

-- The daemon that is to download a workspace, because the owner is stopping.
CREATE TABLE successors (
    workspace text PRIMARY KEY REFERENCES workspaces ON DELETE CASCADE,
    daemon text NOT NULL REFERENCES daemons ON DELETE CASCADE
);
