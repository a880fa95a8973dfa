-- Each change of grants or tokens takes the next version under this row's lock, so they commit in order.
CREATE TABLE access (
    is_the_one boolean PRIMARY KEY DEFAULT true CHECK (is_the_one),
    version bigint NOT NULL DEFAULT 0,
    forgotten bigint NOT NULL DEFAULT 0  -- what ended up to this version has no row any more
);
INSERT INTO access DEFAULT VALUES;

CREATE TABLE grants (
    workspace text PRIMARY KEY,
    granted text,                        -- JSON: egress, container, headers, limits. NULL once all is withdrawn
    version bigint NOT NULL
);
CREATE INDEX ON grants (version);
CREATE INDEX ON grants (version) WHERE granted IS NULL;

CREATE TABLE tokens (
    digest bytea PRIMARY KEY,            -- SHA-256 of the token's text
    workspace text,                      -- NULL for an administrator's
    label text NOT NULL,
    read_only boolean NOT NULL,
    may_approve boolean NOT NULL,
    created_at double precision NOT NULL,
    expires_at double precision,         -- NULL for never
    ending text,                         -- revoked, expired or deleted. NULL until then
    version bigint NOT NULL
);
CREATE INDEX ON tokens (version);
CREATE INDEX ON tokens (version) WHERE ending IS NOT NULL;
