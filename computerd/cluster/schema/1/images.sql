-- A heap image, whose pieces are in the bucket under workspaces/WORKSPACE/images/ID/. Its row comes before
-- them, and goes after them.
CREATE TABLE images (
    id text PRIMARY KEY,
    workspace text NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    seal bytea NOT NULL,
    cells bigint NOT NULL,
    ticks bigint NOT NULL,
    milliseconds bigint NOT NULL,        -- that replay would take to get there
    bytes bigint NOT NULL,               -- before compression
    digests bytea,                       -- BLAKE3 of each piece. NULL while it is being uploaded
    used_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON images (workspace);

-- Forks and backups share an image. One that nobody uses is removed.
CREATE TABLE image_uses (
    workspace text NOT NULL,
    session text NOT NULL,               -- a digest of its name
    image text NOT NULL REFERENCES images ON DELETE CASCADE,
    PRIMARY KEY (workspace, session, image)
);
CREATE INDEX ON image_uses (image);
